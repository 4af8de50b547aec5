#pragma once

#include "ir/op.hpp"

namespace ferrule {

/// For a visitor of an operator's sizes, which passes over its other attributes.
class SizeFields : public Fields {
 public:
  void operator()(std::string_view, Dim& value) override = 0;
  void operator()(std::string_view, Dims& values) override = 0;
  void operator()(std::string_view, bool&) final {}
  void operator()(std::string_view, int64_t&) final {}
  void operator()(std::string_view, double&) final {}
  void operator()(std::string_view, Ints&) final {}
  void operator()(std::string_view, DType&) final {}
  void operator()(std::string_view, Blob&) final {}
  void choice(std::string_view, int&, std::span<const std::string_view>) final {}
};

}  // namespace ferrule
