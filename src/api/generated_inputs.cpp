#include "api/generated_inputs.hpp"

#include <algorithm>
#include <random>
#include <unordered_map>

#include "base/hash.hpp"
#include "ops/ops.hpp"

namespace ferrule {
namespace {

constexpr int64_t mask_limit = 2;

/// Whether each element of the result is an element of an operand.
bool passes_values_on(const Node& node) {
  if (const auto* elementwise = node.op().as<Elementwise>()) {
    return elementwise->fn == Fn::Where || elementwise->fn == Fn::Min || elementwise->fn == Fn::Max;
  }
  return node.is<Cast>() || node.is<Reshape>() || node.is<Transpose>() || node.is<Broadcast>() ||
         node.is<Slice>() || node.is<Pad>() || node.is<Concat>() || node.is<Gather>();
}

template <class Element>
Tensor generated(DType dtype, const Shape& shape, auto next) {
  Tensor tensor(dtype, shape);
  std::vector<Element> chunk;
  for (int64_t first = 0; first < tensor.size(); first += std::ssize(chunk)) {
    chunk.resize(std::min<int64_t>(4096, tensor.size() - first));
    std::ranges::generate(chunk, next);
    tensor.write(first, std::span<const Element>(chunk));
  }
  return tensor;
}

}  // namespace

std::map<std::string, int64_t> index_limits(const Graph& graph, const Bindings& bindings) {
  std::unordered_map<Value, int64_t> limits;
  const auto bound = [&](Value value, int64_t limit) {
    // A condition chooses among indices, but is none.
    if (value.dtype() == DType::Bool) return;
    const int64_t representable = int64_t{1} << std::min(bit_width(value.dtype()) - 1, 62);
    int64_t& known = limits.try_emplace(value, representable).first->second;
    known = std::min(known, limit);
  };

  std::vector<const Node*> nodes = graph.sorted();
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    std::span<const Value> data = node->inputs();
    if (const auto* gather = node->op().as<Gather>()) {
      int64_t axis = gather->axis;
      for (Value index : data.subspan(1)) {
        const Dim extent = data[0].dim(axis++);
        bound(index, is_bound(extent, bindings) ? extent.evaluate(bindings) : 1);
      }
      data = data.first(1);
    }
    if (!limits.contains(node->output())) continue;
    const int64_t limit = limits.at(node->output());
    for (Value operand : data) bound(operand, passes_values_on(*node) ? limit : std::min(limit, mask_limit));
  }

  std::map<std::string, int64_t> by_name;
  for (const auto& [name, value] : graph.inputs()) {
    by_name[name] = limits.contains(value) ? std::max<int64_t>(limits.at(value), 1) : mask_limit;
  }
  return by_name;
}

Tensor generated_tensor(std::string_view name, DType dtype, const Shape& shape, int64_t limit) {
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 engine(hash64(name));
  if (is_float(dtype)) {
    return generated<double>(dtype, shape, [&] { return static_cast<double>(engine() >> 40) * 0x1p-23 - 1; });
  }
  return generated<int64_t>(dtype, shape, [&] { return static_cast<int64_t>(engine() >> 1) % limit; });
}

Tensor filled_tensor(DType dtype, const Shape& shape, int64_t value) {
  return generated<int64_t>(dtype, shape, [value] { return value; });
}

}  // namespace ferrule
