// The JSON and MessagePack that the command reads, and the attributes that it shows. nlohmann/json stays
// behind this header.
#pragma once

#include "cli/compare.hpp"
#include "ir/op.hpp"

namespace ferrule::cli {

std::string default_attributes_json(const OpKind& kind);
/// A test folder's data.json. What it leaves out keeps its default.
ElementTolerance read_tolerance(const std::string& path);

/// A tensor as MIGraphX saves it.
struct SavedArgument {
  std::string type;
  Ints lens, strides;
  std::string data;
};

SavedArgument parse_saved_argument(std::string_view bytes);

}  // namespace ferrule::cli
