#include "target/cpu/gemm/epilogue.hpp"

#include <algorithm>
#include <cmath>

#include "base/byte_types.hpp"
#include "target/cpu/simd/kernels.hpp"

namespace ferrule::cpu {
namespace {

using Action = Link::Action;
using Form = ChainOperand::Form;

/// Operands of other types pass through the stack, a patch at a time.
constexpr int64_t patch_rows = 8, patch_columns = 64;

std::pair<const Region&, Dim> epilogue_and_columns(const Problem& contraction) {
  if (const ConvProblem* conv = conv_in(contraction)) return {conv->epilogue, conv->y.shape.back()};
  return {product_in(contraction)->epilogue, product_in(contraction)->b.shape.back()};
}

/// Integers of 8 bits may be loaded and stored, but their arithmetic wraps.
bool is_held_in_f32(const Instruction& instruction) {
  const DType dtype = instruction.dtype;
  return widened(dtype) == DType::F32 || dtype == DType::Bool ||
         (is_byte_integer(dtype) && instruction.code != Code::Apply && instruction.code != Code::Result);
}

/// What an instruction widens, or else itself.
int unwidened(const Region& region, int at) {
  while (region.body[at].code == Code::Convert && region.body[at].dtype == DType::F32)
    at = region.body[at].args[0];
  return at;
}

/// What the region stores, before it is rounded to the output's type.
int stored_value(const Region& region) {
  const int value = region.body.back().args[0];
  return unwidened(region, region.body[value].code == Code::Convert ? region.body[value].args[0] : value);
}

std::optional<Action> action_of(Fn fn) {
  switch (fn) {
    case Fn::Add: return Action::Add;
    case Fn::Sub: return Action::Sub;
    case Fn::Mul: return Action::Mul;
    case Fn::Div: return Action::Div;
    case Fn::Min: return Action::Min;
    case Fn::Max: return Action::Max;
    case Fn::Relu: return Action::Relu;
    case Fn::Silu: return Action::Silu;
    case Fn::Gelu: return Action::Gelu;
    default: return std::nullopt;
  }
}

}  // namespace

/// The running value is the latest that was computed. It is held if anything but the next link will need it.
class Epilogue::Compiler {
 public:
  Compiler(const Region& region, Dim columns, Epilogue& made)
      : region_(region), columns_(columns), made_(made) {
    for (int at = 0; at < std::ssize(region.body); ++at) {
      if (region.body[at].code == Code::Result) running_ = at;
    }
    for (int at = 0; at < std::ssize(region.body); ++at) {
      if (region.body[at].code == Code::Apply) apply(at);
    }
    take(stored_value(region));
  }

 private:
  std::vector<int> args_of(int at) const {
    std::vector<int> args = region_.body[at].args;
    for (int& arg : args) arg = unwidened(region_, arg);
    return args;
  }

  bool is_read_after(int value, int at) const {
    for (int later = at + 1; later < std::ssize(region_.body); ++later) {
      if (region_.body[later].code == Code::Apply && std::ranges::count(args_of(later), value) > 0)
        return true;
    }
    return value == stored_value(region_);
  }

  /// The running value is held at this point.
  uint8_t source(int value) {
    if (const auto known = std::ranges::find(values_, value); known != values_.end())
      return static_cast<uint8_t>(known - values_.begin());
    const Instruction& instruction = region_.body[value];
    const auto number = static_cast<uint8_t>(values_.size());
    values_.push_back(value);
    if (instruction.code == Code::Load) {
      const std::optional<RowAccess> access = row_access(region_, instruction, columns_);
      if (!access) fail<Declined>("at these sizes an operand does not lie in rows");
      made_.sources_.push_back(source_of(*access));
    } else if (instruction.code == Code::Literal) {
      const double literal =
          is_float(instruction.dtype) ? instruction.real : static_cast<double>(instruction.integer);
      made_.sources_.push_back({.literal = static_cast<float>(literal)});
    } else {
      FERRULE_ASSERT(value == running_);
      made_.sources_.push_back({.form = Form::Held, .slot = held_++});
      made_.links_.push_back({Action::Hold, {number}});
    }
    return number;
  }

  void take(int value) {
    if (value != running_) made_.links_.push_back({Action::Take, {source(value)}});
    running_ = value;
  }

  void apply(int at) {
    const Fn fn = region_.body[at].fn;
    std::vector<int> args = args_of(at);
    if (args.size() == 2 && args[1] == running_ && is_commutative(fn)) std::swap(args[0], args[1]);
    if (is_read_after(running_, at)) source(running_);
    if (const std::optional<Action> action = action_of(fn)) {
      const uint8_t operand = args.size() > 1 ? source(args[1]) : 0;
      take(args[0]);
      made_.links_.push_back({*action, {operand}});
    } else {
      args.resize(3, args[0]);
      const Link call = {Action::Call,
                         {source(args[0]), source(args[1]), source(args[2])},
                         map_kernel(made_.simd_, fn, DType::F32)};
      made_.links_.push_back(call);
    }
    running_ = at;
  }

  const Region& region_;
  Dim columns_;
  Epilogue& made_;
  /// The instruction of each source.
  std::vector<int> values_;
  int running_ = 0, held_ = 0;
};

bool Epilogue::can_run(const Region& region, Dim columns) {
  const int last = static_cast<int>(region.body.size()) - 1;
  size_t results = 0, computed = 0, given = 0;
  for (int at = 0; at <= last; ++at) {
    const Instruction& instruction = region.body[at];
    if (!is_held_in_f32(instruction)) return false;
    switch (instruction.code) {
      case Code::Result: ++results, ++computed; break;
      case Code::Apply: ++computed; break;
      case Code::Literal: ++given; break;
      case Code::Convert:
        if (instruction.dtype == DType::F32) break;
        if (at + 1 != last || instruction.dtype == DType::Bool ||
            is_integer(region.body[instruction.args[0]].dtype))
          return false;
        break;
      case Code::Load:
      case Code::Store:
        if (!row_access(region, instruction, columns)) return false;
        ++given;
        break;
      default: return false;
    }
  }
  const RowAccess store = row_access(region, region.body.back(), columns).value();
  return results == 1 && computed <= Link::most_held && computed + given <= most_sources &&
         store.dtype != DType::Bool && store.is_along_row && store.repeats == 1 && store.period == 0;
}

std::optional<std::string> Epilogue::refusal(const Problem& contraction) {
  const auto [region, columns] = epilogue_and_columns(contraction);
  if (can_run(region, columns)) return std::nullopt;
  return "cannot fuse this epilogue";
}

Epilogue Epilogue::of(const Problem& contraction, const Simd& simd) {
  const auto [region, columns] = epilogue_and_columns(contraction);
  return {region, columns, simd};
}

Epilogue::Epilogue(const Region& region, Dim columns, const Simd& simd) : simd_(simd) {
  if (!can_run(region, columns)) fail<Declined>("cannot fuse this epilogue at these sizes");
  const Compiler compiler(region, columns, *this);
  output_ = source_of(row_access(region, region.body.back(), columns).value());
  converts_ = output_.type.dtype() != DType::F32;
  for (const Source& source : sources_) {
    converts_ |= source.type.dtype() != DType::F32;
    has_uneven_rows_ |= source.even_rows(0) != INT64_MAX;
  }
  choose_leading_links();
}

Epilogue::Source Epilogue::source_of(const RowAccess& access) {
  return {.form = access.is_along_row ? Form::Matrix : Form::Column,
          .slot = access.slot,
          .type = {access.dtype, nullptr},
          .offset = access.offset.value(),
          .pitch = access.pitch.value(),
          .repeats = access.repeats.value(),
          .period = access.period.value()};
}

void Epilogue::choose_leading_links() {
  const auto is_addition = [&](const Link& link) {
    if (link.action != Action::Add) return false;
    const Source& source = sources_[link.operands[0]];
    return source.form == Form::Matrix && source.type.dtype() == DType::F32 &&
           source.even_rows(0) == INT64_MAX;
  };
  additions_ =
      std::min<size_t>(std::ranges::find_if_not(links_, is_addition) - links_.begin(), most_additions);
  in_registers_ = additions_;
  const auto take_bound = [&](Action action, float& bound) {
    if (in_registers_ == links_.size()) return;
    const Link& link = links_[in_registers_];
    if (action == Action::Max && link.action == Action::Relu) {
      bound = 0, ++in_registers_;
    } else if (link.action == action && sources_[link.operands[0]].is_literal() &&
               !std::isnan(sources_[link.operands[0]].literal)) {
      bound = sources_[link.operands[0]].literal, ++in_registers_;
    }
  };
  take_bound(Action::Max, least_);
  take_bound(Action::Min, most_);
}

Elements Epilogue::Source::at(const Block& block, std::span<void* const> buffers) const {
  if (is_literal()) return &literal;
  int64_t row = repeats == 1 ? block.row : block.row / repeats;
  if (period != 0) row %= period;
  return type.at(buffers[slot]) + (offset + row * pitch + (form == Form::Matrix ? block.column : 0));
}

int64_t Epilogue::Source::even_rows(int64_t row) const {
  return repeats != 1 ? repeats - row % repeats : period != 0 ? period - row % period : INT64_MAX;
}

Place Epilogue::place_of(const Block& block, const Arguments& arguments) const {
  return {output_.at(block, arguments.outputs), output_.pitch};
}

void Epilogue::run(Addend sums, const Block& block, std::span<void* const> inputs, Place place,
                   size_t first_link) const {
  if (!converts_ && !has_uneven_rows_) return run_even(sums, block, inputs, place, first_link);
  const int64_t width = converts_ ? patch_columns : block.columns;
  for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
    rows = std::min(block.rows - row, converts_ ? patch_rows : block.rows);
    for (const Source& source : sources_) rows = std::min(rows, source.even_rows(block.row + row));
    for (int64_t column = 0; column < block.columns; column += width) {
      run_even({sums.data + row * sums.stride + column, sums.stride},
               {rows, std::min(width, block.columns - column), block.row + row, block.column + column},
               inputs, {place.first + (row * place.stride + column), place.stride}, first_link);
    }
  }
}

void Epilogue::run_even(Addend sums, const Block& block, std::span<void* const> inputs, Place place,
                        size_t first_link) const {
  alignas(64) float patches[most_sources][patch_rows * patch_columns];
  ChainOperand operands[most_sources];
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Source& source = sources_[i];
    ChainOperand& operand = operands[i] = {source.form, source.slot};
    if (source.form == Form::Held) continue;
    const Elements first = source.at(block, inputs);
    operand.data = first.data<float>(), operand.stride = source.repeats == 1 ? source.pitch : 0;
    if (first.dtype() == DType::F32) continue;
    copy_lines(simd_, first, operand.stride, patches[i], patch_columns, operand.stride == 0 ? 1 : block.rows,
               source.form == Form::Matrix ? block.columns : 1);
    operand.data = patches[i], operand.stride = operand.stride == 0 ? 0 : patch_columns;
  }
  // The store counts among the sources, so the last patch is free.
  const bool is_direct = place.first.dtype() == DType::F32;
  float* const out = is_direct ? place.first.data<float>() : patches[most_sources - 1];
  simd_.run_chain({std::span(links_).subspan(first_link), operands, sums.data, sums.stride, out,
                   is_direct ? place.stride : patch_columns, block.rows, block.columns});
  if (!is_direct) copy_lines(simd_, out, patch_columns, place.first, place.stride, block.rows, block.columns);
}

}  // namespace ferrule::cpu
