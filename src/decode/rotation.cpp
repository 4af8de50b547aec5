#include "decode/rotation.hpp"

#include "passes/match.hpp"

namespace ferrule::decode {
namespace {

/// Without the changes of float type, and of shape around the last axis, that lead to it.
Value bare(Value x) {
  while (x.producer<Cast>() || x.producer<Reshape>()) {
    const Value source = x.node().input(0);
    if (source.rank() == 0 || source.dim(-1) != x.dim(-1) || !is_float(source.dtype())) break;
    x = source;
  }
  return x;
}

/// Part of the heads, times a row of factors that all heads share.
struct Product {
  Value part, row;
};

std::optional<Product> as_product(Value x) {
  const Node* mul = applied(x, Fn::Mul);
  if (mul == nullptr) return std::nullopt;
  for (const auto& [part, factors] : both_orders(*mul)) {
    const Value row = unbroadcast(factors);
    if (row.type().size() == x.dim(-1) && row.dim(-1) == x.dim(-1)) return Product{bare(part), row};
  }
  return std::nullopt;
}

/// The operands of a concat of two equal halves of the last axis.
const Node* of_halves(Value x) {
  const Node* concat = x.producer<Concat>();
  const bool fits = concat != nullptr && concat->attrs<Concat>().axis == x.rank() - 1 &&
                    concat->inputs().size() == 2 && concat->input(0).type() == concat->input(1).type();
  return fits ? concat : nullptr;
}

bool is_half_of(Value half, Value whole, int which) {
  const Node* slice = half.producer<Slice>();
  if (slice == nullptr || half.type().size() * 2 != whole.type().size()) return false;
  Slice cut = slice->attrs<Slice>();
  cut.starts.back() = cut.starts.back() - which * half.dim(-1), cut.sizes.back() = whole.dim(-1);
  if (bare(slice->input(0)) == whole) return cut.starts.back() == 0 && cut.steps.back() == 1;
  // Where the heads were cut from one projection, so were their halves.
  const Node* heads = whole.producer<Slice>();
  return heads != nullptr && heads->input(0) == slice->input(0) && cut.steps.back() == 1 &&
         heads->op().key() == Op(cut).key();
}

Value turns_of(Builder& b, Values rows) {
  for (Value& row : rows) row = b.reshape(b.cast(row, widened(row.dtype())), {row.dim(-1)});
  const Value all = b.concat(rows, 0);
  return b.reshape(all, {1, 2, floor_div(all.dim(0), 2)});
}

/// x * cos + [-high, low] * sin, as transformers writes it.
std::optional<Rotation> as_sum(Builder& b, const Node& sum) {
  for (const auto& [first, second] : both_orders(sum)) {
    const auto straight = as_product(first), crossed = as_product(second);
    const Node* across = straight && crossed ? of_halves(crossed->part) : nullptr;
    const Node* negation = across != nullptr ? applied(across->input(0), Fn::Neg) : nullptr;
    if (negation != nullptr && is_half_of(negation->input(0), straight->part, 1) &&
        is_half_of(across->input(1), straight->part, 0))
      return Rotation{straight->part, turns_of(b, {straight->row, crossed->row})};
  }
  return std::nullopt;
}

/// [low * cos - high * sin, low * sin + high * cos], as RotaryEmbedding is imported.
std::optional<Rotation> as_halves(Builder& b, const Node& concat) {
  const Node *real = applied(bare(concat.input(0)), Fn::Sub),
             *imaginary = applied(bare(concat.input(1)), Fn::Add);
  if (real == nullptr || imaginary == nullptr) return std::nullopt;
  const auto low = as_product(real->input(0)), high = as_product(real->input(1));
  const auto low_again = as_product(imaginary->input(0)), high_again = as_product(imaginary->input(1));
  if (!low || !high || !low_again || !high_again || low->part.type() != high->part.type() ||
      low->part != low_again->part || high->part != high_again->part)
    return std::nullopt;
  return Rotation{b.concat({low->part, high->part}, low->part.rank() - 1),
                  turns_of(b, {low->row, high_again->row, high->row, low_again->row})};
}

}  // namespace

std::optional<Rotation> as_rotation(Builder& b, Value turned) {
  const Value x = bare(turned);
  if (const Node* sum = applied(x, Fn::Add)) return as_sum(b, *sum);
  const Node* concat = of_halves(x);
  return concat != nullptr ? as_halves(b, *concat) : std::nullopt;
}

}  // namespace ferrule::decode
