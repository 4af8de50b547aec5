#include "passes/positions.hpp"

#include <algorithm>

#include "passes/match.hpp"

namespace ferrule {
namespace {

constexpr int64_t longest_constant = int64_t{1} << 16;
/// With numbers below this no formula overflows, and none wraps in 32 bits while the tensors fit in memory.
constexpr int64_t largest_number = int64_t{1} << 24;

/// A constant whose elements rise evenly along each axis.
std::optional<Dim> ramp_at(const Blob& blob, const Dims& index) {
  if (blob.size() == 0 || blob.size() > longest_constant) return std::nullopt;
  const Ints numbers = blob.load().to_integers();
  if (std::ranges::any_of(numbers, [](int64_t n) { return n < -largest_number || n > largest_number; })) {
    return std::nullopt;
  }
  const Ints strides = dense_strides(blob.shape());
  Dim formula = numbers[0];
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const int64_t size = blob.shape()[axis];
    const int64_t stride = strides[axis];
    if (size == 1) continue;
    const int64_t slope = numbers[stride] - numbers[0];
    for (int64_t i = 0; i < blob.size(); ++i) {
      if (i / stride % size != 0 && numbers[i] - numbers[i - stride] != slope) return std::nullopt;
    }
    formula += index[axis] * slope;
  }
  return formula;
}

/// `fuel` bounds the walk, which visits a shared operand once for each path to it.
std::optional<Dim> element_at(Value value, const Dims& index, int& fuel);

/// A concat has a formula if that of its longest part goes on through the others.
std::optional<Dim> concat_at(const Node& node, const Dims& index, int& fuel) {
  const int64_t axis = node.attrs<Concat>().axis;
  const Value longest =
      std::ranges::max(node.inputs(), {}, [&](Value x) { return x.dim(axis).bounds().max; });
  const auto start_of = [&](auto part) {
    Dim start = 0;
    for (auto before = node.inputs().begin(); before != part; ++before) start += before->dim(axis);
    return start;
  };
  const auto extended = [&](Dims at, Dim start) {
    at[axis] += start - start_of(std::ranges::find(node.inputs(), longest));
    return element_at(longest, at, fuel);
  };
  for (auto part = node.inputs().begin(); part != node.inputs().end(); ++part) {
    const Dims all = index_over(part->shape());
    const auto own = element_at(*part, all, fuel);
    if (!own || own != extended(all, start_of(part))) return std::nullopt;
  }
  return extended(index, 0);
}

/// The running sum of a number that is the same all along the axis.
std::optional<Dim> scan_at(const Node& node, const Dims& index, int& fuel) {
  const auto term = element_at(node.input(0), index_over(node.output().shape()), fuel);
  if (!term || !term->is_constant() || node.attrs<Scan>().total != ScanKind::Sum) return std::nullopt;
  return (index[node.attrs<Scan>().axis] + 1) * *term;
}

/// The sum of a number that is the same everywhere, such as a mask of ones.
std::optional<Dim> sum_of(const Node& node, int& fuel) {
  const auto term = element_at(node.input(0), index_over(node.input(0).shape()), fuel);
  const auto& [kind, axes] = node.attrs<Reduce>();
  if (!term || !term->is_constant() || kind != ReduceKind::Sum) return std::nullopt;
  return *term * product(permuted(node.input(0).shape(), axes));
}

std::optional<Dim> element_at(Value value, const Dims& index, int& fuel) {
  const Node& node = value.node();
  if (--fuel < 0 || (value.dtype() != DType::I64 && value.dtype() != DType::I32)) return std::nullopt;
  if (node.is<Iota>()) return index[0];
  if (node.is<DimValue>()) return node.attrs<DimValue>().value;
  if (const Blob* blob = constant_of(value)) return ramp_at(*blob, index);
  if (is_view(node)) return element_at(node.input(0), index_in_operand(node, index), fuel);
  if (node.is<Concat>()) return concat_at(node, index, fuel);
  if (node.is<Scan>()) return scan_at(node, index, fuel);
  if (node.is<Reduce>()) return sum_of(node, fuel);
  if (node.is<Cast>()) return element_at(node.input(0), index, fuel);
  if (applied(value, Fn::Relu)) {
    const auto x = element_at(node.input(0), index, fuel);
    return x && known_le(0, *x) ? x : std::nullopt;
  }
  if (!applied(value, Fn::Add) && !applied(value, Fn::Sub) && !applied(value, Fn::Mul)) return std::nullopt;

  const auto a = element_at(node.input(0), index, fuel);
  const auto b = a ? element_at(node.input(1), index, fuel) : std::nullopt;
  if (!a || !b) return std::nullopt;
  const Dim result = applied(value, Fn::Add) ? *a + *b : applied(value, Fn::Sub) ? *a - *b : *a * *b;
  // Judged with every variable at 1, which shows the size of the coefficients.
  const int64_t scale = substitute(result, [](Dim) { return Dim(1); }).value();
  return std::abs(scale) <= largest_number ? std::optional(result) : std::nullopt;
}

}  // namespace

Dims index_over(const Dims& shape) {
  Dims index;
  for (const Dim size : shape) index.push_back(Dim::index(static_cast<int>(index.size()), size));
  return index;
}

Dim offset_of(const Dims& index, const Dims& shape) {
  Dim offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

Dims index_in_operand(const Node& view, const Dims& index) {
  if (view.is<Transpose>()) return permuted(index, inverse_permutation(view.attrs<Transpose>().perm));
  const Dims& shape = view.input(0).shape();
  Dims result(shape.size(), 0);
  if (view.is<Reshape>()) {
    Dim offset = offset_of(index, view.output().shape());
    for (size_t axis = shape.size(); axis-- > 0;) {
      const bool is_outermost =
          std::all_of(shape.begin(), shape.begin() + axis, [](Dim d) { return d == 1; });
      result[axis] = is_outermost ? offset : mod(offset, shape[axis]);
      if (is_outermost) break;
      offset = floor_div(offset, shape[axis]);
    }
    return result;
  }
  const auto* slice = view.op().as<Slice>();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1)
      result[axis] = slice ? slice->starts[axis] + index[axis] * slice->steps[axis] : index[axis];
  }
  return result;
}

std::optional<Dim> element_at(Value value, const Dims& index) {
  int fuel = 64;
  return element_at(value, index, fuel);
}

std::optional<Dim> margin_at(const Node& comparison, const Dims& index) {
  const bool is_strict = applied(comparison.output(), Fn::Less) != nullptr;
  if (!is_strict && !applied(comparison.output(), Fn::LessEqual)) return std::nullopt;
  const auto low = element_at(comparison.input(0), index);
  const auto high = low ? element_at(comparison.input(1), index) : std::nullopt;
  if (!low || !high) return std::nullopt;
  return *high - *low - (is_strict ? 1 : 0);
}

}  // namespace ferrule
