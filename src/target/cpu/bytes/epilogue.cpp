#include "target/cpu/bytes/epilogue.hpp"

#include <algorithm>
#include <cmath>

#include "base/byte_types.hpp"
#include "target/cpu/gemm/epilogue.hpp"

namespace ferrule::cpu {
namespace {

using Operand = ByteEpilogue::Operand;

/// Follows the running value through a region, for as long as it has one reader. A copy is a point to go back
/// to.
class Reader {
 public:
  Reader(const Region& region, Dim columns)
      : region_(&region),
        columns_(columns),
        at_(static_cast<int>(std::ranges::find(region.body, Code::Result, &Instruction::code) -
                             region.body.begin())) {}

  bool is_stored() const { return next() && next()->code == Code::Store; }

  bool take_conversion(DType to) {
    return take_if(next() && next()->code == Code::Convert && next()->dtype == to);
  }

  bool take(Fn fn) { return take_if(applies(fn)); }

  /// Takes `fn(running, operand)`, if `suits(operand)`.
  std::optional<Operand> take(Fn fn, const auto& suits) {
    const std::optional<Operand> found = other(fn) ? operand(*other(fn)) : std::nullopt;
    return take_if(found && suits(*found)) ? found : std::nullopt;
  }

  std::optional<float> take_literal(Fn fn) {
    const auto found = take(fn, [](const Operand& x) { return !x.access && !std::isnan(x.literal); });
    return found ? std::optional(static_cast<float>(found->literal)) : std::nullopt;
  }

  Bounds take_bounds() {
    Bounds bounds;
    while (true) {
      if (const auto least = take(Fn::Relu) ? std::optional(0.0F) : take_literal(Fn::Max)) {
        bounds = {std::max(bounds.least, *least), std::max(bounds.most, *least)};
      } else if (const auto most = take_literal(Fn::Min)) {
        bounds = {std::min(bounds.least, *most), std::min(bounds.most, *most)};
      } else {
        return bounds;
      }
    }
  }

  /// A decomposed Quantize: the bounds of the quotient, and the zero point.
  std::optional<std::pair<Bounds, float>> take_rounding() {
    Reader trial = *this;
    const Bounds bounds = trial.take_bounds();
    if (!trial.take(Fn::Nearbyint)) return std::nullopt;
    const float zero = trial.take_literal(Fn::Add).value_or(0);
    const bool is_signed = trial.take_conversion(DType::I8);
    if ((!is_signed && !trial.take_conversion(DType::U8)) || zero != std::round(zero) || std::abs(zero) > 255)
      return std::nullopt;
    *this = trial;
    const float lowest = (is_signed ? -128.0F : 0.0F) - zero;
    const auto within = [&](float bound) { return std::clamp(bound, lowest, lowest + 255); };
    return std::pair(Bounds{within(bounds.least), within(bounds.most)}, zero);
  }

  /// A Quantize and its Dequantize.
  void take_first_rounding(Requantization& steps) {
    Reader trial = *this;
    const auto rounding = trial.take_rounding();
    if (!rounding || !trial.take_conversion(DType::F32) ||
        trial.take_literal(Fn::Sub).value_or(0) != rounding->second)
      return;
    steps.rounds_twice = true;
    steps.first = rounding->first;
    steps.step = trial.take_literal(Fn::Mul).value_or(1);
    *this = trial;
  }

  /// A tensor of floats, or of bytes with their Dequantize.
  Operand take_residual(Requantization& steps) {
    if (!other(Fn::Add)) return {};
    const int addend = *other(Fn::Add);
    int at = addend;
    const auto peel = [&](Fn fn, float absent) {
      const Instruction& outer = region_->body[at];
      if (outer.code != Code::Apply || outer.fn != fn || region_->body[outer.args[1]].code != Code::Literal)
        return absent;
      at = outer.args[0];
      return static_cast<float>(region_->body[outer.args[1]].real);
    };
    const float step = peel(Fn::Mul, 1), zero = peel(Fn::Sub, 0);
    if (region_->body[at].code == Code::Convert) at = region_->body[at].args[0];
    const DType dtype = region_->body[at].dtype;
    const std::optional<Operand> loaded = operand(at);
    if (!take_if(loaded && loaded->access && loaded->access->is_along_row &&
                 (at == addend || is_byte_integer(dtype))))
      return {};
    steps.residual = at == addend ? Requantization::Residual::Floats : Requantization::Residual::Bytes;
    steps.flip = dtype == DType::I8 ? 0x80 : 0;
    steps.residual_zero = zero + static_cast<float>(steps.flip);
    steps.residual_step = step;
    return *loaded;
  }

  /// What remains, with the running value as its Result.
  Region rest() const {
    std::vector<Instruction> body = region_->body;
    body[at_] = {.code = Code::Result, .dtype = DType::F32};
    std::vector<bool> is_live(body.size());
    is_live.back() = true;
    for (size_t i = body.size(); i-- > 0;) {
      for (const int arg : body[i].args) is_live[arg] = is_live[arg] || is_live[i];
    }
    Region rest = {.outer = region_->outer};
    std::vector<int> moved(body.size());
    for (size_t i = 0; i < body.size(); ++i) {
      moved[i] = static_cast<int>(rest.body.size());
      for (int& arg : body[i].args) arg = moved[arg];
      if (is_live[i]) rest.body.push_back(body[i]);
    }
    return rest;
  }

 private:
  /// The one instruction that reads the running value, and reads it once.
  const Instruction* next() const {
    const Instruction* reader = nullptr;
    int64_t reads = 0;
    for (const Instruction& instruction : region_->body) {
      const int64_t own = std::ranges::count(instruction.args, at_);
      if (own > 0) reads += own, reader = &instruction;
    }
    return reads == 1 ? reader : nullptr;
  }

  bool take_if(bool holds) {
    if (holds) at_ = static_cast<int>(next() - region_->body.data());
    return holds;
  }

  bool applies(Fn fn) const { return next() && next()->code == Code::Apply && next()->fn == fn; }

  std::optional<int> other(Fn fn) const {
    if (!applies(fn) || (next()->args[0] != at_ && !is_commutative(fn))) return std::nullopt;
    return next()->args[next()->args[0] == at_ ? 1 : 0];
  }

  std::optional<Operand> operand(int at) const {
    const Instruction& source = region_->body[at];
    if (source.code == Code::Literal)
      return Operand{.literal = is_float(source.dtype) ? source.real : static_cast<double>(source.integer)};
    const auto access = source.code == Code::Load ? row_access(*region_, source, columns_) : std::nullopt;
    return access && access->repeats == 1 && access->period == 0 ? std::optional(Operand{access})
                                                                 : std::nullopt;
  }

  const Region* region_;
  Dim columns_;
  int at_;
};

}  // namespace

std::optional<ByteEpilogue> ByteEpilogue::of(const Problem& contraction) {
  const ConvProblem* conv = conv_in(contraction);
  const Region& region = conv ? conv->epilogue : product_in(contraction)->epilogue;
  const Dim columns = conv ? conv->y.shape.back() : product_in(contraction)->b.shape.back();
  const std::optional<RowAccess> store = row_access(region, region.body.back(), columns);
  if (!store || !store->is_along_row || store->repeats != 1 || store->period != 0) return std::nullopt;

  ByteEpilogue made = {.store = *store};
  Reader reader(region, columns);
  while (const auto addend = reader.take(Fn::Add, [](const Operand&) { return true; }))
    made.addends.push_back(*addend);
  if (reader.is_stored()) return made;
  made.converts = reader.take_conversion(DType::F32);
  if (!made.converts) return std::nullopt;

  const auto is_for_columns = [](const Operand& operand) { return operand.is_same_in_all_rows(); };
  made.scale = reader.take(Fn::Mul, is_for_columns).value_or(made.scale);
  made.bias = reader.take(Fn::Add, is_for_columns).value_or(made.bias);
  reader.take_first_rounding(made.steps);
  made.residual = reader.take_residual(made.steps);
  Reader to_bytes = reader;
  if (const auto rounding = to_bytes.take_rounding(); rounding && to_bytes.is_stored()) {
    made.steps.stores_bytes = true;
    made.steps.last = rounding->first;
    made.steps.zero = static_cast<int32_t>(rounding->second);
    return made;
  }
  made.steps.last = reader.take_bounds();
  if (!reader.is_stored()) made.rest = reader.rest();
  return !made.rest || Epilogue::can_run(*made.rest, columns) ? std::optional(made) : std::nullopt;
}

}  // namespace ferrule::cpu
