#include "passes/stored_weights.hpp"

#include <numeric>

#include "base/float_types.hpp"
#include "base/storage_types.hpp"
#include "ops/quantization.hpp"
#include "passes/match.hpp"
#include "passes/positions.hpp"

namespace ferrule {
namespace {

/// A product of 8-bit activations belongs to the integer units, and is none of these.
bool multiplies_floats(const Node& matmul) {
  const Value x = matmul.input(0), weights = matmul.input(1);
  return weights.rank() == 2 && is_static(weights.shape()) && weights.type().size() != 0 &&
         is_activation_type(x.dtype()) && !viewed(x).producer<Dequantize>();
}

/// Where the element at `(k, column)` of a matrix comes from.
struct Trace {
  explicit Trace(Value matrix) : value(matrix), at(index_over(matrix.shape())), k(at[0]), column(at[1]) {}

  /// The same from `from`, which has the shape of `value`, on to the first value that is no view.
  Trace behind(Value from) const {
    Trace trace = *this;
    for (trace.value = from; is_view(trace.value.node()); trace.value = trace.value.node().input(0))
      trace.at = index_in_operand(trace.value.node(), trace.at);
    return trace;
  }

  std::optional<StoredMatrix> stored() const {
    const Node* unpack = value.producer<Unpack>();
    Value holder = unpack ? unpack->input(0) : value;
    while (holder.producer<Reshape>()) holder = holder.node().input(0);
    if (!constant_of(holder)) return std::nullopt;

    const int64_t depth = k.extent().value();
    const Dim place = offset_of(at, value.shape());
    const auto divisions = divisions_of(place);
    const Dim run = !depends_on(place, k) ? depth : divisions.empty() ? 1 : divisions[0].second;
    const auto place_at = [&](Dim row, Dim across) {
      return substitute(place, [&](Dim v) { return v == k ? row : v == column ? across : v; });
    };
    const Dim offset = place_at(0, 0), down = place_at(run, 0) - offset, across = place_at(0, 1) - offset;
    if (!is_static({run, offset, down, across}) ||
        place != offset + floor_div(k, run) * down + column * across)
      return std::nullopt;
    return StoredMatrix{*constant_of(holder), value.dtype(), depth,          column.extent().value(),
                        offset.value(),       down.value(),  across.value(), run.value()};
  }

  Value value;
  Dims at;
  Dim k, column;
};

bool holds_codes(const StoredMatrix& matrix) {
  const int bits = bit_width(matrix.dtype);
  return is_integer(matrix.dtype) && (bits == 4 || bits == 8) && matrix.run == 1;
}

std::optional<CodedWeights> coded_part(Value weights) {
  Trace trace = Trace(weights).behind(weights);
  if (trace.value.producer<Cast>()) trace = trace.behind(trace.value.node().input(0));
  const Node* dequantize = trace.value.producer<Dequantize>();
  if (!dequantize) return std::nullopt;
  const auto operand = [&](size_t i) { return trace.behind(dequantize->input(i)).stored(); };
  const bool has_zeros = dequantize->inputs().size() == 3;
  const auto codes = operand(0), scales = operand(1), zeros = has_zeros ? operand(2) : std::nullopt;
  if (!codes || !holds_codes(*codes) || !scales || !is_activation_type(scales->dtype)) return std::nullopt;
  const bool is_signed = is_signed_integer(codes->dtype);
  if (has_zeros &&
      !(zeros && (zeros->dtype == codes->dtype || (!is_signed && is_activation_type(zeros->dtype)))))
    return std::nullopt;

  int64_t run = scales->run;
  if (zeros && zeros->run < codes->depth) run = run < codes->depth ? std::gcd(run, zeros->run) : zeros->run;
  const std::optional<int64_t> group = group_within(run, codes->depth);
  if (!group) return std::nullopt;
  WeightFormat format = {.bits = bit_width(codes->dtype), .group = *group, .scale = scales->dtype};
  format.symmetric = has_zeros ? is_splat(dequantize->input(2), is_signed ? 0 : format.middle()) : is_signed;
  if (!format.symmetric && zeros && is_float(zeros->dtype)) format.zero = zeros->dtype;
  return CodedWeights{
      {format, dequantize->attrs<Dequantize>().coarse && format.bits == 4}, *codes, *scales, zeros};
}

}  // namespace

Tensor StoredMatrix::load_floats() const {
  const Tensor stored = blob.load();
  if (dtype == stored.dtype()) return stored.cast(DType::F32);
  const Tensor codes(dtype, {stored.size() * 8 / bit_width(dtype)});
  unpack_codes(dtype, stored.data<uint8_t>(), codes.data<uint8_t>(), codes.size());
  return codes.cast(DType::F32);
}

std::string StoredMatrix::key() const {
  return format("{} as {}{}", blob.key(), name_of(dtype),
                to_string(Ints{depth, columns, offset, depth_stride, column_stride, run}));
}

std::optional<StoredMatrix> float_weights(const Node& matmul) {
  const Value weights = matmul.input(1);
  const auto matrix = multiplies_floats(matmul) ? Trace(weights).behind(weights).stored() : std::nullopt;
  return matrix && matrix->run == 1 ? matrix : std::nullopt;
}

std::vector<CodedWeights> coded_weights(const Node& matmul) {
  if (!multiplies_floats(matmul)) return {};
  const Node* concat = matmul.input(1).producer<Concat>();
  std::vector<CodedWeights> parts;
  for (const Value weights :
       concat && concat->attrs<Concat>().axis == 1 ? concat->inputs() : Values{matmul.input(1)}) {
    std::optional<CodedWeights> part = coded_part(weights);
    if (!part || (!parts.empty() && part->op != parts[0].op)) return {};
    parts.push_back(std::move(*part));
  }
  return parts;
}

std::optional<int64_t> group_within(int64_t run, int64_t depth) {
  // Any group suits a whole column, and this one pads it little.
  const int64_t group = std::gcd(run >= depth ? (depth + 31) / 32 * 32 : run, WeightFormat::most_group);
  return group >= WeightFormat::least_group ? std::optional(group) : std::nullopt;
}

}  // namespace ferrule
