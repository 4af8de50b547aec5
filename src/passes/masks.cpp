// Takes out of attention's bias what is known at compile time: a causal part becomes the `causal` flag, zeros
// vanish, and a table is stored once along the axes on which it repeats.
#include "passes/masks.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "ops/evaluate.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"
#include "passes/positions.hpp"

namespace ferrule {
namespace {

/// A tensor that is `inside` where `margin >= 0`, and `outside` elsewhere.
struct Staircase {
  Dim margin;
  double inside = 0, outside = 0;

  bool is_flat() const { return inside == outside; }
  Staircase flipped() const { return {-margin - 1, outside, inside}; }
};

/// What a constant's elements show.
struct Table {
  /// Its shape, with 1 for each axis along which it repeats.
  Shape distinct;
  /// If it is a staircase on its last two axes, the margin at row 0 and column 0.
  std::optional<Staircase> corner;
};

Table read_table(const Tensor& tensor) {
  Table table{tensor.shape()};
  int64_t block = tensor.bytes();
  for (int64_t& size : table.distinct) {
    const int64_t stride = block / size;
    bool repeats = true;
    for (const std::byte* at = tensor.data(); repeats && at < tensor.data() + tensor.bytes(); at += block) {
      repeats = std::memcmp(at, at + stride, block - stride) == 0;
    }
    if (repeats) size = 1;
    block = stride;
  }

  const int64_t count = element_count(table.distinct);
  const int64_t columns = count > 1 ? tensor.shape().back() : 1;
  const int64_t rows = count > 1 && tensor.rank() > 1 ? tensor.shape()[tensor.rank() - 2] : 1;
  if (count > 1 && (rows == 1 || table.distinct.back() * table.distinct[tensor.rank() - 2] != count))
    return table;
  std::vector<double> numbers(rows * columns);
  tensor.read(0, numbers);
  const double inside = numbers.front();
  const double outside = numbers[columns - 1];
  const int64_t margin = std::count(numbers.begin(), numbers.begin() + columns, inside) - 1;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (numbers[row * columns + column] != (column <= row + margin ? inside : outside)) return table;
    }
  }
  table.corner = {margin, inside, outside};
  return table;
}

/// Every layer asks about the same mask, so the tables are read once.
class MaskReader {
 public:
  /// Null unless `value` is a constant of a table's size.
  const Table* table_of(Value value) {
    const Blob* blob = constant_of(value);
    if (!blob || blob->size() == 0 || blob->size() > table_size) return nullptr;
    if (!tables_.contains(value)) tables_.emplace(value, read_table(blob->load()));
    return &tables_.at(value);
  }

  std::optional<Staircase> staircase_of(Value value) {
    fuel_ = 128;
    return staircase_at(value, index_over(value.shape()));
  }

 private:
  std::optional<Staircase> staircase_at(Value value, const Dims& index) {
    const Node& node = value.node();
    if (--fuel_ < 0) return std::nullopt;
    if (is_view(node)) return staircase_at(node.input(0), index_in_operand(node, index));
    if (const Table* table = table_of(value)) {
      auto stairs = table->corner;
      if (stairs && !stairs->is_flat()) stairs->margin += index[index.size() - 2] - index.back();
      return stairs;
    }
    if (const auto margin = margin_at(node, index)) return Staircase{*margin, 1, 0};
    return node.is<Elementwise>() || node.is<Cast>() ? combined(node, index) : std::nullopt;
  }

  /// Arithmetic on staircases with one edge is arithmetic on their two values.
  std::optional<Staircase> combined(const Node& node, const Dims& index) {
    std::optional<Dim> margin;
    Tensors operands;
    for (const Value operand : node.inputs()) {
      auto stairs = staircase_at(operand, index);
      if (!stairs) return std::nullopt;
      if (!stairs->is_flat()) {
        if (margin && stairs->margin != *margin) stairs = stairs->flipped();
        if (margin && stairs->margin != *margin) return std::nullopt;
        margin = stairs->margin;
      }
      operands.push_back(Tensor::from_reals(operand.dtype(), {2}, {stairs->inside, stairs->outside}));
    }
    const std::vector<double> results = evaluate(node.op(), operands).front().to_reals();
    return Staircase{margin.value_or(0), results[0], results[1]};
  }

  std::unordered_map<Value, Table> tables_;
  int fuel_ = 0;
};

/// Rebuilds one attention's bias without the parts that it can do without.
class BiasStripper {
 public:
  BiasStripper(Builder& b, MaskReader& reader, const Node& attention)
      : b_(b), reader_(reader), causal_(attention.attrs<Attention>().causal) {
    const Value bias = attention.input(3);
    const Dims index = index_over(bias.shape());
    causal_margin_ = index[2] + bias.dim(3) - bias.dim(2) - index[3];
  }

  bool is_causal() const { return causal_; }

  /// What `value` holds at the keys that a query must not see, if it is `shown` at all the others.
  std::optional<double> causal_fill(Value value, double shown) {
    auto stairs = reader_.staircase_of(value);
    if (stairs && stairs->margin != causal_margin_) stairs = stairs->flipped();
    if (!stairs || stairs->margin != causal_margin_ || stairs->inside != shown) return std::nullopt;
    return stairs->outside;
  }

  Value strip(Value bias, int depth = 8) {
    if (causal_fill(bias, 0) == -HUGE_VAL) return taken_as_causal(bias, 0);
    const Node& node = bias.node();
    if (depth == 0) return bias;
    if (node.is<Broadcast>() || applied(bias, Fn::Add)) {
      return rebuilt(node, [&](Value x) { return strip(x, depth - 1); });
    }
    if (!applied(bias, Fn::Where)) return compacted(bias);
    Values operands = node.inputs();
    for (const int shown : {1, 2}) {
      if (!is_splat(node.input(3 - shown), -HUGE_VAL)) continue;
      operands[0] = strip_condition(node.input(0), shown == 1, depth - 1);
      operands[shown] = strip(node.input(shown), depth - 1);
    }
    return b_.make(node.op(), operands);
  }

 private:
  /// For a condition that hides a key wherever it is not `shown`.
  Value strip_condition(Value condition, bool shown, int depth) {
    if (causal_fill(condition, shown ? 1 : 0) == (shown ? 0 : 1))
      return taken_as_causal(condition, shown ? 1 : 0);
    const Node& node = condition.node();
    if (depth == 0 || !(node.is<Broadcast>() || applied(condition, shown ? Fn::And : Fn::Or))) {
      return compacted(condition);
    }
    return rebuilt(node, [&](Value x) { return strip_condition(x, shown, depth - 1); });
  }

  Value taken_as_causal(Value mask, double shown) {
    causal_ = true;
    return b_.full(mask.type(), shown);
  }

  Value rebuilt(const Node& node, const std::function<Value(Value)>& change) {
    Values operands;
    for (const Value operand : node.inputs()) operands.push_back(change(operand));
    return b_.make(node.op(), operands);
  }

  Value compacted(Value value) {
    const Table* table = reader_.table_of(value);
    if (!table || to_dims(table->distinct) == value.shape()) return value;
    const Slice once{Dims(value.rank(), 0), to_dims(table->distinct), Ints(value.rank(), 1)};
    return b_.broadcast(b_.make(once, {value}), value.shape());
  }

  Builder& b_;
  MaskReader& reader_;
  bool causal_;
  Dim causal_margin_;
};

std::optional<Value> simplify_bias(Builder& b, const Node& node, MaskReader& reader) {
  if (node.inputs().size() < 4) return std::nullopt;
  Attention attention = node.attrs<Attention>();
  Values operands = node.inputs();
  const Value bias = operands.back();
  operands.pop_back();

  BiasStripper stripper(b, reader, node);
  const auto stairs = reader.staircase_of(bias);
  if (stairs && stairs->inside == 0 && (stairs->is_flat() || known_le(0, stairs->margin))) {
    return b.make(attention, operands);
  }
  // A finite fill acts as minus infinity only while each query is sure to see a key: with no other mask.
  const auto fill = stripper.causal_fill(bias, 0);
  if (fill && *fill <= masking_fill && known_le(bias.dim(2), bias.dim(3))) {
    attention.causal = true;
  } else {
    operands.push_back(stripper.strip(bias));
    attention.causal = stripper.is_causal();
  }
  return b.make(attention, operands);
}

}  // namespace

void simplify_masks(Rewriter& rewriter) {
  MaskReader reader;
  const auto rule = [&](Builder& b, const Node& node) { return simplify_bias(b, node, reader); };
  rewriter.run({{"simplify_bias", Attention::kind, Accuracy::Rounding, rule}});
}

}  // namespace ferrule
