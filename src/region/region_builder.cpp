#include "region/region_builder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.hpp"

namespace ferrule {

Tensor literal_value(const Instruction& literal) {
  return is_float(literal.dtype) ? Tensor::from_reals(literal.dtype, {}, {literal.real})
                                 : Tensor::from_integers(literal.dtype, {}, {literal.integer});
}

Tensor identity_of(ReduceKind kind, DType dtype) {
  // Infinities saturate to an integer type's ends.
  const double lowest = dtype == DType::Bool ? 0 : -HUGE_VAL;
  const double value = kind == ReduceKind::Max    ? lowest
                       : kind == ReduceKind::Min  ? HUGE_VAL
                       : kind == ReduceKind::Prod ? 1
                                                  : 0;
  return Tensor::from_reals(dtype, {}, {value});
}

int RegionBuilder::add(Instruction instruction) {
  const auto equal = std::ranges::find_if(body_, [&](const Instruction& earlier) {
    return earlier == instruction && std::signbit(earlier.real) == std::signbit(instruction.real);
  });
  if (equal != body_.end()) return static_cast<int>(equal - body_.begin());
  body_.push_back(std::move(instruction));
  return static_cast<int>(body_.size()) - 1;
}

int RegionBuilder::literal(const Tensor& value) {
  Instruction instruction = {.code = Code::Literal, .dtype = value.dtype()};
  if (is_float(value.dtype())) {
    value.read(0, std::span(&instruction.real, 1));
  } else {
    value.read(0, std::span(&instruction.integer, 1));
  }
  return add(std::move(instruction));
}

int RegionBuilder::literal(DType dtype, double value) {
  return literal(Tensor::from_reals(dtype, {}, {value}));
}

int RegionBuilder::identity(ReduceKind kind, DType dtype) { return literal(identity_of(kind, dtype)); }

int RegionBuilder::index(Dim value) {
  if (value.is_constant()) return literal(Tensor::from_integers(DType::I64, {}, {value.value()}));
  return add({.code = Code::Index, .dtype = DType::I64, .index = value});
}

int RegionBuilder::load(DType dtype, int slot, Dim offset, Dims guards) {
  return add(
      {.code = Code::Load, .dtype = dtype, .slot = slot, .index = offset, .guards = std::move(guards)});
}

int RegionBuilder::apply(Fn fn, std::vector<int> args) {
  const std::span operands = std::span(args).subspan(fn == Fn::Where ? 1 : 0);
  DType type = dtype(operands[0]);
  if (!is_exact(fn) || std::ranges::any_of(operands, [&](int arg) { return dtype(arg) != type; })) {
    type = widened(type);
    for (int& arg : operands) arg = convert(arg, type);
  }
  return add({.code = Code::Apply, .dtype = result_type(fn, type), .args = std::move(args), .fn = fn});
}

int RegionBuilder::convert(int arg, DType to) {
  const Instruction& from = body_[arg];
  if (from.dtype == to) return arg;
  if (from.code == Code::Literal) return literal(literal_value(from).cast(to));
  const bool undoes_widening =
      from.code == Code::Convert && dtype(from.args[0]) == to && widened(to) == from.dtype;
  return undoes_widening ? from.args[0] : add({.code = Code::Convert, .dtype = to, .args = {arg}});
}

int RegionBuilder::select(const Dims& guards, int inside, int outside) {
  if (guards.empty()) return inside;
  const Instruction& fill = body_[outside];
  const Instruction& source = body_[body_[inside].code == Code::Convert ? body_[inside].args[0] : inside];
  const auto guards_source = [&](Dim guard) { return std::ranges::count(source.guards, guard) > 0; };
  const bool fills_zero =
      fill.code == Code::Literal && fill.integer == 0 && std::bit_cast<uint64_t>(fill.real) == 0;
  if (fills_zero && source.code == Code::Load && std::ranges::all_of(guards, guards_source)) return inside;
  return apply(Fn::Where,
               {add({.code = Code::Inside, .dtype = DType::Bool, .guards = guards}), inside, outside});
}

void RegionBuilder::lookup(Dim variable, int arg, Dims guards) {
  const int position = convert(arg, DType::I64);
  add({.code = Code::Lookup,
       .dtype = DType::I64,
       .args = {position},
       .index = variable,
       .guards = std::move(guards)});
}

int RegionBuilder::reduce(ReduceKind kind, int arg, Dim count) {
  const DType type = dtype(arg);
  if (kind == ReduceKind::Mean) {
    const DType wide = is_float(type) ? widened(type) : is_signed_integer(type) ? DType::I64 : DType::U64;
    const int sum = reduce(ReduceKind::Sum, convert(arg, wide), count);
    const int mean = apply(Fn::Div, {sum, convert(index(count), wide)});
    return is_float(type) ? mean : convert(mean, type);
  }
  if (count == 0) return identity(kind, type);
  if (count == 1) return arg;
  if (kind == ReduceKind::Sum || kind == ReduceKind::Prod) arg = convert(arg, widened(type));
  return add({.code = Code::Reduce, .dtype = dtype(arg), .args = {arg}, .reduction = kind});
}

void RegionBuilder::store(DType dtype, int slot, Dim offset, int arg) {
  add({.code = Code::Store, .dtype = dtype, .args = {convert(arg, dtype)}, .slot = slot, .index = offset});
}

}  // namespace ferrule
