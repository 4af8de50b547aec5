#include "ir/signature.hpp"

#include <algorithm>
#include <cstring>

#include "ir/failed_guard.hpp"

namespace ferrule {
namespace {

std::string describe(const Bindings& bindings) {
  return join(bindings, ", ",
              [](const auto& entry) { return ferrule::format("{} = {}", entry.first, entry.second); });
}

/// The symbol and its value, if `dim` is linear in the only one of its symbols that is not bound.
std::optional<std::pair<Dim, int64_t>> solve(Dim dim, int64_t size, const Bindings& bindings) {
  if (dim.is_symbol()) return std::pair(dim, size);
  Dims unknowns = variables_of(dim);
  std::erase_if(unknowns, [&](Dim symbol) { return is_bound(symbol, bindings); });
  if (unknowns.size() != 1) return std::nullopt;
  const std::optional<Dim> slope = linear_coefficient(dim, unknowns[0]);
  if (!slope || slope->evaluate(bindings) == 0) return std::nullopt;
  const Dim rest = dim - *slope * unknowns[0];
  return std::pair(unknowns[0], (size - rest.evaluate(bindings)) / slope->evaluate(bindings));
}

void bind_symbols(const Signature::Entry& input, const Shape& shape, bool from_formulas, Bindings& bindings) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim dim = input.type.shape[axis];
    if (dim.is_constant() || dim.is_symbol() == from_formulas) continue;
    const auto solution = solve(dim, shape[axis], bindings);
    if (!solution) continue;
    const auto [symbol, value] = *solution;
    const auto [low, high] = symbol.bounds();
    if (value < low || value > high) {
      fail("input {} was given {}, but {} must be at {}", quote(input.name), to_string(shape),
           to_string(symbol),
           value < low ? ferrule::format("least {}", low) : ferrule::format("most {}", high));
    }
    bindings.try_emplace(symbol.symbol_name(), value);
  }
}

void check_fixed(const std::string& name, const Tensor& fixed, const Tensor& given) {
  const Tensor expected = fixed.cast(given.dtype());
  if (given.size() == 0 || std::memcmp(expected.data(), given.data(), given.bytes()) == 0) return;
  fail(
      "input {} decides a shape or a branch, and the model was compiled for another value of it; compile "
      "again",
      quote(name));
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
    bind_symbols(inputs[i], tensors[i].shape(), false, bindings);
  }
  // One formula's solution may leave another with a single unknown.
  for (size_t known = SIZE_MAX; known != bindings.size();) {
    known = bindings.size();
    for (size_t i = 0; i < inputs.size(); ++i) bind_symbols(inputs[i], tensors[i].shape(), true, bindings);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims& shape = inputs[i].type.shape;
    const auto fits = [&](Dim dim, int64_t size) {
      return is_bound(dim, bindings) && dim.evaluate(bindings) == size;
    };
    if (!std::ranges::equal(shape, tensors[i].shape(), fits))
      refuse(i, is_static(shape) || bindings.empty() ? "" : " with " + describe(bindings));
    if (const auto fixed = fixed_inputs.find(inputs[i].name); fixed != fixed_inputs.end())
      check_fixed(fixed->first, fixed->second, tensors[i]);
  }
  check_guards(guards, bindings);
  return bindings;
}

void check_guards(const std::vector<Guard>& guards, const Bindings& bindings) {
  for (const Guard& guard : guards) {
    if (!is_bound(guard.margin, bindings) || guard.margin.evaluate(bindings) >= 0) continue;
    Bindings mentioned;
    for (const Dim symbol : variables_of(guard.margin))
      mentioned[symbol.symbol_name()] = symbol.evaluate(bindings);
    throw FailedGuard(format("with {}: {}", describe(bindings), guard.reason), std::move(mentioned));
  }
}

Signature signature_of(const Graph& graph) {
  Signature signature = {.guards = graph.guards(), .fixed_inputs = graph.fixed_inputs()};
  for (const Port& port : graph.inputs()) signature.inputs.push_back({port.name, port.value.type()});
  for (const Port& port : graph.outputs()) signature.outputs.push_back({port.name, port.value.type()});
  return signature;
}

}  // namespace ferrule
