#include "import/onnx/symbols.hpp"

#include <algorithm>

namespace ferrule::onnx {

void Symbols::reserve(const Dims& shape) {
  for (const Dim size : shape) {
    for (const Dim symbol : variables_of(size)) reserved_.insert(symbol.symbol_name());
  }
}

Dim Symbols::fresh(Interval range) {
  std::string name;
  do name = "n" + std::to_string(++last_number_);
  while (reserved_.contains(name));
  serials_.emplace(name, count());
  return Dim::symbol(name, range);
}

bool Symbols::is_computed(Dim dim, int skipped) const {
  return std::ranges::any_of(variables_of(dim), [&](Dim symbol) {
    const auto serial = serials_.find(symbol.symbol_name());
    return serial != serials_.end() && serial->second >= skipped;
  });
}

bool Symbols::is_signed(Dim dim) const {
  return !known_le(0, dim) && std::ranges::any_of(variables_of(dim), [&](Dim symbol) {
    return symbol.bounds().min < 0 && is_computed(symbol);
  });
}

Dims Symbols::as_assumed(Builder& b, Dims sizes) const {
  if (assumed_.empty()) return sizes;
  for (Dim& size : sizes) {
    for (const Dim symbol : variables_of(size)) {
      if (is_bound(symbol, assumed_)) b.assume_equal(symbol, symbol.evaluate(assumed_));
    }
    size = substitute(size, assumed_);
  }
  return sizes;
}

}  // namespace ferrule::onnx
