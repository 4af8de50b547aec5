#include "ir/signature.hpp"

#include <algorithm>

namespace ferrule {
namespace {

std::string describe(const Bindings& bindings) {
  return join(bindings, ", ",
              [](const auto& entry) { return ferrule::format("{} = {}", entry.first, entry.second); });
}

void bind_symbols(const Signature::Entry& input, const Shape& shape, Bindings& bindings) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim dim = input.type.shape[axis];
    if (!dim.is_symbol()) continue;
    const auto [low, high] = dim.bounds();
    if (shape[axis] < low || shape[axis] > high) {
      fail("input {} was given {}, but {} must be at {}", quote(input.name), to_string(shape), to_string(dim),
           shape[axis] < low ? ferrule::format("least {}", low) : ferrule::format("most {}", high));
    }
    bindings.try_emplace(dim.symbol_name(), shape[axis]);
  }
}

}  // namespace

Bindings Signature::bind(const Tensors& tensors) const {
  if (tensors.size() != inputs.size()) {
    fail("the model takes {} inputs but was given {}", inputs.size(), tensors.size());
  }
  const auto refuse = [&](size_t i, std::string_view detail = {}) {
    fail("input {} is {}{} but was given {}; `ferrule params` lists the inputs", quote(inputs[i].name),
         to_string(inputs[i].type), detail, describe(tensors[i]));
  };

  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tensors[i].dtype() != inputs[i].type.dtype || tensors[i].rank() != inputs[i].type.rank()) refuse(i);
    bind_symbols(inputs[i], tensors[i].shape(), bindings);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims& shape = inputs[i].type.shape;
    const auto fits = [&](Dim dim, int64_t size) { return substitute(dim, bindings) == size; };
    if (std::ranges::equal(shape, tensors[i].shape(), fits)) continue;
    refuse(i, is_static(shape) || bindings.empty() ? "" : " with " + describe(bindings));
  }
  for (const Guard& guard : guards) {
    if (guard.margin.evaluate(bindings) < 0) fail("with {}: {}", describe(bindings), guard.reason);
  }
  return bindings;
}

Signature signature_of(const Graph& graph) {
  Signature signature = {.guards = graph.guards()};
  for (const Port& port : graph.inputs()) signature.inputs.push_back({port.name, port.value.type()});
  for (const Port& port : graph.outputs()) signature.outputs.push_back({port.name, port.value.type()});
  return signature;
}

}  // namespace ferrule
