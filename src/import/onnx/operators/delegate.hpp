// For importers that say their operator in terms of standard ones.
#pragma once

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {

/// Null if the input is omitted.
inline Value optional_input(const Call& call, size_t i) {
  return call.has_input(i) ? call.input(i) : Value();
}

/// Imports the standard operator `name`, as of opset 23, on these operands. It sees the node's attributes
/// and the `extra` ones, which come first.
Results standard(Builder& b, const Call& call, std::string_view name, Values operands,
                 const std::vector<AttributeProto>& extra = {});

}  // namespace ferrule::onnx
