#include "support/inputs.hpp"

#include <algorithm>

#include "ops/ops.hpp"

namespace ferrule {
namespace {

constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

bool passes_elements_on(const Node& node) {
  return node.is<Cast>() || node.is<Reshape>() || node.is<Transpose>() || node.is<Broadcast>() ||
         node.is<Slice>() || node.is<Pad>() || node.is<Concat>() || node.is<Gather>();
}

/// The size of the shortest axis that the value's elements index.
int64_t index_limit(Value value, const Bindings& sizes) {
  int64_t limit = unlimited;
  for (const Node* user : value.users()) {
    for (int64_t i = 0; i < std::ssize(user->inputs()); ++i) {
      if (user->input(i) != value) continue;
      if (user->is<Gather>() && i > 0) {
        limit = std::min(limit, user->input(0).dim(user->attrs<Gather>().axis + i - 1).evaluate(sizes));
      } else if (passes_elements_on(*user)) {
        limit = std::min(limit, index_limit(user->output(), sizes));
      }
    }
  }
  return limit;
}

void bind_open_symbols(const Graph& graph, Bindings& sizes) {
  for (const Port& input : graph.inputs()) {
    for (Dim size : input.value.shape()) {
      for (Dim symbol : variables_of(size)) {
        const int64_t odd = 3 + 2 * std::ssize(sizes);
        sizes.try_emplace(symbol.symbol_name(), std::clamp(odd, symbol.bounds().min, symbol.bounds().max));
      }
    }
  }
}

}  // namespace

Tensors random_inputs(const Graph& graph, Bindings sizes, uint64_t seed) {
  bind_open_symbols(graph, sizes);
  Tensors tensors;
  for (const Port& input : graph.inputs()) {
    const DType dtype = input.value.dtype();
    const Shape shape = evaluate(input.value.shape(), sizes);
    const uint64_t own_seed = seed * 1000 + tensors.size();
    const int64_t limit = is_integer(dtype) ? index_limit(input.value, sizes) : unlimited;
    if (limit == unlimited) {
      tensors.push_back(random_tensor(dtype, shape, own_seed));
    } else {
      const int64_t highest = std::min(limit - 1, unlimited >> (64 - bit_width(dtype)));
      tensors.push_back(random_tensor(dtype, shape, own_seed, 0, static_cast<double>(highest)));
    }
  }
  return tensors;
}

}  // namespace ferrule
