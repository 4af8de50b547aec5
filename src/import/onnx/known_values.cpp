#include "import/onnx/known_values.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "import/onnx/limits.hpp"
#include "ops/control.hpp"
#include "ops/evaluate.hpp"
#include "ops/fft.hpp"
#include "ops/random.hpp"
#include "ops/roi_pool.hpp"
#include "ops/selection.hpp"

namespace ferrule::onnx {
namespace {

/// Pad's list is the longest.
constexpr int64_t max_list_size = 2 * max_rank;
/// Elements in one evaluated tensor, and in all that are no lists: a few bytes of a file can ask for any
/// number.
constexpr int64_t max_evaluated_size = int64_t{1} << 20;
constexpr int64_t max_evaluated_total = int64_t{1} << 25;
/// Repeated products make a polynomial grow exponentially.
constexpr size_t max_formula_length = 1000;

bool holds_at_most(const Type& type, int64_t limit) {
  return is_static(type.shape) && type.size().value() <= limit;
}

/// Up to what magnitude the type holds every whole number, if it is wide enough for sizes. Otherwise 0.
int64_t exact_range(DType dtype) {
  switch (dtype) {
    case DType::I64: return INT64_MAX;
    case DType::I32: return INT32_MAX;
    case DType::F32:
    case DType::F64: return int64_t{1} << 24;
    default: return 0;
  }
}

/// The elements times `factor`, if those are whole numbers.
std::optional<Dims> whole_numbers(const Tensor& tensor, double factor = 1) {
  if (tensor.size() > max_list_size) return std::nullopt;
  if (!is_float(tensor.dtype())) return to_dims(tensor.to_integers());
  Dims dims;
  for (const double element : tensor.to_reals()) {
    const double x = element * factor;
    if (x != std::floor(x) || std::abs(x) > static_cast<double>(exact_range(DType::F32))) return std::nullopt;
    dims.emplace_back(static_cast<int64_t>(x));
  }
  return dims;
}

/// An index that is out of range before the model runs is the model's fault.
Tensor evaluate_now(const Op& op, const Tensors& operands) try {
  return evaluate(op, operands)[0];
} catch (const RunError& error) {
  fail("{}", error.what());
}

/// Offsets must be fixed, and the work bounded by the sizes of the tensors, as a window's is not.
bool can_evaluate(const Node& node) {
  if (node.is<Random>() || node.is<Fft>() || node.is<RoiPool>() || node.is<Suppress>()) return false;
  if (node.is<Slice>()) return is_static(node.attrs<Slice>().starts);
  if (node.is<Pad>()) return is_static(node.attrs<Pad>().before);
  return !node.is<WindowReduce>() && !node.is<Conv>() && !node.is<ConvTranspose>() && !node.is<Attention>();
}

bool is_readable(Value value) {
  return !is_float(value.dtype()) && holds_at_most(value.type(), max_list_size);
}

/// What exporters do to the lists of Slice, Pad and Expand.
bool is_list_arithmetic(const Node& node) {
  if (const auto* elementwise = node.op().as<Elementwise>()) {
    constexpr Fn plain[] = {Fn::Neg, Fn::Add, Fn::Sub, Fn::Mul, Fn::Equal, Fn::Where};
    return std::ranges::count(plain, elementwise->fn) > 0;
  }
  return node.is<Transpose>() || (node.is<Slice>() && can_evaluate(node));
}

Dim is_unequal(Dim a, Dim b) { return known_ne(a, b) ? 1 : is_less(a, b) + is_less(b, a); }

Dim truncating_div(Dim a, Dim b) { return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b); }

std::optional<Dim> apply(Fn fn, DType dtype, const Dims& x) {
  const bool is_bool = dtype == DType::Bool;
  const bool divides = is_integer(dtype) && known_le(0, x.back()) && x.back() != 0;
  switch (fn) {
    case Fn::Neg: return -x[0];
    case Fn::Abs: return max(x[0], -x[0]);
    case Fn::Relu: return max(x[0], 0);
    case Fn::Floor:
    case Fn::Ceil: return x[0];
    case Fn::Add: return x[0] + x[1];
    case Fn::Sub: return x[0] - x[1];
    case Fn::Mul: return x[0] * x[1];
    case Fn::Min: return min(x[0], x[1]);
    case Fn::Max: return max(x[0], x[1]);
    case Fn::Equal: return 1 - is_unequal(x[0], x[1]);
    case Fn::Less: return is_less(x[0], x[1]);
    case Fn::LessEqual: return 1 - is_less(x[1], x[0]);
    case Fn::Where: return x[0] * x[1] + (1 - x[0]) * x[2];
    default: break;
  }
  if (divides && fn == Fn::Div) return truncating_div(x[0], x[1]);
  if (divides && fn == Fn::Mod) return mod(x[0], x[1]);
  if (divides && fn == Fn::Fmod) return x[0] - truncating_div(x[0], x[1]) * x[1];
  if (is_bool && fn == Fn::Not) return 1 - x[0];
  if (is_bool && fn == Fn::And) return min(x[0], x[1]);
  if (is_bool && fn == Fn::Or) return max(x[0], x[1]);
  if (is_bool && fn == Fn::Xor) return is_unequal(x[0], x[1]);
  if (fn == Fn::Pow && x[1] == 2) return x[0] * x[0];
  return std::nullopt;
}

/// Whether a value of this type is sure enough to hold the formula's result.
bool fits(std::optional<Dim> dim, DType dtype) {
  if (!dim) return false;
  if (dtype == DType::Bool || (dtype == DType::I64 && dim->is_constant())) return true;
  const int64_t range = exact_range(dtype);
  if (dim->is_constant()) return -range <= dim->value() && dim->value() <= range;
  return range > 0 && to_string(*dim).size() <= max_formula_length;
}

template <class Element>
std::optional<Dims> each_element(const Node& node, Element element) {
  Dims result;
  for (int64_t i = 0; i < node.output().type().size().value(); ++i) {
    const std::optional<Dim> dim = element(i);
    if (!fits(dim, node.output().dtype())) return std::nullopt;
    result.push_back(*dim);
  }
  return result;
}

std::optional<Dim> reduce_all(const Node& node, const Dims& elements) {
  constexpr Fn combiners[] = {Fn::Add, Fn::Add, Fn::Max, Fn::Min, Fn::Mul};
  const ReduceKind kind = node.attrs<Reduce>().reduction;
  if (kind == ReduceKind::Mean || node.output().type().size() != 1) return std::nullopt;
  const DType dtype = node.output().dtype();
  std::optional<Dim> total = elements[0];
  for (size_t i = 1; i < elements.size() && fits(total, dtype); ++i) {
    total = apply(combiners[static_cast<int>(kind)], dtype, {*total, elements[i]});
  }
  return total;
}

}  // namespace

Value list_value(Builder& b, const Dims& elements, const Dims& shape) {
  if (is_static(elements)) {
    return b.constant(Tensor::from_integers(DType::I64, evaluate(shape), evaluate(elements)));
  }
  if (elements.size() == 1) return b.reshape(b.dim_value(elements[0]), shape);
  Values parts;
  for (Dim element : elements) parts.push_back(list_value(b, {element}, {1}));
  return b.reshape(b.concat(parts, 0), shape);
}

Dim is_less(Dim a, Dim b) { return known_lt(a, b) ? 1 : known_le(b, a) ? 0 : min(max(b - a, 0), 1); }

void KnownValues::give(Value input, const Tensor& value) {
  entry(input) = {.reads_input = true, .is_solved = true, .tensor = value, .dims = whole_numbers(value)};
  fixers_[input] = [this, input, value] { graph_.fix_input(input.node().name(), value); };
}

void KnownValues::inherit(Value input, KnownValues& outer, Value source) {
  if (!holds_at_most(source.type(), max_list_size)) return;
  const Entry& known = outer.solved(source);
  if (!known.tensor && !known.dims) return;
  entry(input) = known;
  fixers_[input] = [&outer, source] { outer.rely_on(source); };
}

std::optional<Tensor> KnownValues::tensor(Value value) {
  if (solved(value).tensor) rely_on(value);
  return entry(value).tensor;
}

std::optional<Dims> KnownValues::dims(Value value) {
  if (solved(value).dims) rely_on(value);
  return entry(value).dims;
}

void KnownValues::rely_on(Value value) {
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    pending.pop_back();
    if (!entry(next).reads_input || std::exchange(entry(next).is_relied_on, true)) continue;
    if (const auto fixer = fixers_.find(next); fixer != fixers_.end()) fixer->second();
    pending.insert(pending.end(), next.node().inputs().begin(), next.node().inputs().end());
  }
}

std::optional<Dims> KnownValues::read(Builder& b, Value value, Interval range) {
  constexpr int reach = 8;
  if (auto known = dims(value)) return known;
  if (!is_readable(value)) return std::nullopt;
  return read_parts(b, value, range, reach);
}

Dims KnownValues::read_sizes(Builder& b, Value value, Interval range) {
  if (!entry(value).reads_input && solved(value).tensor) return to_dims(entry(value).tensor->to_integers());
  return read_whole(b, value, range);
}

/// Reading the operands instead keeps the elements that are known, and how the others are related.
Dims KnownValues::read_parts(Builder& b, Value value, Interval range, int reach) {
  if (auto known = dims(value)) return *known;
  const Node& node = value.node();
  const bool keeps_range = node.is<Concat>() || node.is<Reshape>() || node.is<Broadcast>() ||
                           (node.is<Cast>() && value.dtype() == DType::I64);
  const bool is_plain = keeps_range || (range == Interval() && is_list_arithmetic(node));
  if (reach > 0 && is_plain && std::ranges::all_of(node.inputs(), is_readable)) {
    for (const Value operand : node.inputs()) read_parts(b, operand, range, reach - 1);
    solve(node);
    if (auto known = dims(value)) return *known;
  }
  return read_whole(b, value, range);
}

Dims KnownValues::read_whole(Builder& b, Value value, Interval range) {
  if (value.dtype() == DType::Bool) range = {0, 1};
  Dims symbols(value.type().size().value());
  for (Dim& symbol : symbols) symbol = symbols_.fresh(range);
  if (!is_static(symbols)) b.make(ReadSizes{symbols}, {b.cast(value, DType::I64)});
  symbols = symbols_.as_assumed(b, symbols);
  entry(value) = {.reads_input = true, .is_solved = true, .is_relied_on = true, .dims = symbols};
  return symbols;
}

Value KnownValues::simplified(Builder& b, Value value) {
  if (is_float(value.dtype()) || value.producer<Constant>() || entry(value).reads_input ||
      !holds_at_most(value.type(), max_list_size)) {
    return value;
  }
  const Entry known = solved(value);
  if (known.tensor) return b.constant(*known.tensor);
  if (!known.dims) return value;
  const Value result = b.cast(list_value(b, *known.dims, value.shape()), value.dtype());
  entry(result) = known;
  return result;
}

KnownValues::Entry& KnownValues::entry(Value value) {
  while (std::ssize(entries_) < graph_.node_limit()) {
    const Node& node = graph_.node(static_cast<int>(entries_.size()));
    const auto any_operand = [&](bool Entry::*flag) {
      return std::ranges::any_of(node.inputs(),
                                 [&](Value x) { return entries_[x.node().id()][x.index()].*flag; });
    };
    const bool is_source = node.op().kind().evaluate == nullptr && !node.op().is_composite();
    const bool is_opaque = is_source || any_operand(&Entry::is_opaque) || !can_evaluate(node) ||
                           !holds_at_most(node.output().type(), max_evaluated_size);
    entries_.emplace_back(node.types().size(),
                          Entry{.reads_input = is_source || any_operand(&Entry::reads_input),
                                .is_opaque = is_opaque,
                                .is_solved = is_opaque});
  }
  return entries_[value.node().id()][value.index()];
}

const KnownValues::Entry& KnownValues::solved(Value value) {
  // A chain may be longer than the call stack is deep.
  for (Values pending = {value}; !pending.empty();) {
    const Value next = pending.back();
    const size_t waiting = pending.size();
    if (!entry(next).is_solved) {
      for (Value operand : next.node().inputs()) {
        if (!entry(operand).is_solved) pending.push_back(operand);
      }
      if (pending.size() > waiting) continue;
      solve(next.node());
    }
    pending.pop_back();
  }
  return entry(value);
}

void KnownValues::solve(const Node& node) {
  Entry& known = entry(node.output());
  known.is_solved = true;
  known.is_opaque = false;
  Tensors operands;
  for (Value operand : node.inputs()) {
    if (const auto& tensor = entry(operand).tensor) operands.push_back(*tensor);
  }
  const Type& type = node.output().type();
  if (operands.size() == node.inputs().size() && !node.is<DimValue>()) {
    if (!holds_at_most(type, max_list_size)) {
      evaluated_total_ += type.size().value();
      if (evaluated_total_ > max_evaluated_total) return;
    }
    known.tensor = evaluate_now(node.op(), operands);
    known.dims = whole_numbers(*known.tensor);
  } else if (holds_at_most(type, max_list_size)) {
    try {
      known.dims = interpret(node);
    } catch (const InputError&) {
      return;  // A formula overflowed. The graph's own arithmetic wraps, so that is left to it.
    }
    if (known.dims && is_static(*known.dims)) {
      known.tensor = Tensor::from_integers(type.dtype, evaluate(type.shape), evaluate(*known.dims));
    }
  }
}

std::optional<Dims> KnownValues::interpret(const Node& node) {
  if (node.is<DimValue>()) return Dims{node.attrs<DimValue>().value};
  if (node.is<Reshape>() || node.is<Transpose>() || node.is<Broadcast>() || node.is<Slice>() ||
      node.is<Pad>() || node.is<Concat>() || node.is<Gather>()) {
    return moved(node);
  }
  const DType dtype = node.output().dtype();
  const auto* elementwise = node.op().as<Elementwise>();
  std::vector<Dims> operands;
  for (Value operand : node.inputs()) {
    if (const auto& dims = entry(operand).dims) {
      operands.push_back(*dims);
    } else if (node.is<Cast>() && is_integer(dtype) && exact_range(dtype) > 0) {
      return rounded_quotient(operand, Fn::Div);
    } else if (elementwise && (elementwise->fn == Fn::Floor || elementwise->fn == Fn::Ceil)) {
      return rounded_quotient(operand, elementwise->fn);
    } else {
      return std::nullopt;
    }
  }
  return each_element(node, [&](int64_t i) -> std::optional<Dim> {
    if (node.is<Cast>()) return dtype == DType::Bool ? is_unequal(operands[0][i], 0) : operands[0][i];
    if (node.is<Reduce>()) return reduce_all(node, operands[0]);
    if (!elementwise) return std::nullopt;
    Dims arguments;
    for (const Dims& operand : operands) arguments.push_back(operand[i]);
    return apply(elementwise->fn, node.input(0).dtype(), arguments);
  });
}

/// Evaluates the operator on the positions of the elements, and sees where each one goes.
std::optional<Dims> KnownValues::moved(const Node& node) {
  Dims elements;
  Tensors operands;
  for (Value operand : node.inputs()) {
    const Entry& known = entry(operand);
    if (node.is<Gather>() && !operands.empty()) {
      if (!known.tensor) return std::nullopt;
      operands.push_back(*known.tensor);
      continue;
    }
    if (!known.dims) return std::nullopt;
    Ints positions(known.dims->size());
    std::iota(positions.begin(), positions.end(), std::ssize(elements));
    elements.insert(elements.end(), known.dims->begin(), known.dims->end());
    operands.push_back(Tensor::from_integers(DType::I64, evaluate(operand.shape()), positions));
  }
  return permuted(elements, evaluate_now(node.op(), operands).to_integers());
}

/// Exporters write `floor(size / 2)` and `int(size * 0.5)` in floats. `Fn::Div` stands for truncation.
std::optional<Dims> KnownValues::rounded_quotient(Value quotient, Fn rounding) {
  const Node* node = quotient.producer<Elementwise>();
  if (!node || !is_float(quotient.dtype()) || node->inputs().size() != 2) return std::nullopt;
  constexpr int64_t fixed_point = 1024;
  const Fn fn = node->attrs<Elementwise>().fn;
  const bool swap = fn == Fn::Mul && entry(node->input(0)).tensor;
  const std::optional<Dims>& left = entry(node->input(swap ? 1 : 0)).dims;
  const Entry& other = entry(node->input(swap ? 0 : 1));
  std::optional<Dims> right;
  if (fn == Fn::Div) right = other.dims;
  if (fn == Fn::Mul && other.tensor) right = whole_numbers(*other.tensor, fixed_point);
  if (!left || !right) return std::nullopt;
  return each_element(*node, [&](int64_t i) -> std::optional<Dim> {
    const Dim a = fn == Fn::Div ? (*left)[i] : (*left)[i] * (*right)[i];
    const Dim b = fn == Fn::Div ? (*right)[i] : fixed_point;
    if (!known_lt(0, b)) return std::nullopt;
    return rounding == Fn::Floor  ? floor_div(a, b)
           : rounding == Fn::Ceil ? ceil_div(a, b)
                                  : truncating_div(a, b);
  });
}

}  // namespace ferrule::onnx
