#include "target/cuda/gemm/fused.hpp"

#include <algorithm>
#include <array>

#include "region/region_builder.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/kernels/gemm_params.cuh"

namespace ferrule::cuda::gemm {
namespace {

constexpr Unsuited cannot_fuse = {"cannot fuse this epilogue"};

Access access_of(const Region& region, const Instruction& instruction, int64_t columns, int64_t lanes) {
  const std::optional<RowAccess> access = row_access(region, instruction, columns);
  if (!access) throw cannot_fuse;
  const bool is_aligned =
      columns % lanes == 0 && known_multiple(access->offset, lanes) && known_multiple(access->pitch, lanes);
  return {*access, !access->is_along_row ? Access::Lanes::Same
                   : is_aligned          ? Access::Lanes::Aligned
                                         : Access::Lanes::Unaligned};
}

}  // namespace

std::string Access::lanes_text() const {
  constexpr std::array names = {"Same", "Aligned", "Unaligned"};
  return format("Lanes::{}", names.at(static_cast<size_t>(lanes)));
}

int64_t Fused::loaded_bytes() const {
  int64_t bytes = 0;
  for (const Access& load : loads) bytes += load.pitch == 0 ? 0 : byte_size(load.dtype);
  return bytes;
}

Fused describe_fused(Region region, int64_t columns, int64_t lanes, int first_operand, bool fast_math) {
  region.outer.insert(region.outer.end(), region.row.begin(), region.row.end());
  Fused fused = {.store = access_of(region, region.body.back(), columns, lanes)};
  if (fused.store.lanes == Access::Lanes::Same || fused.store.repeats != 1 || fused.store.period != 0)
    throw cannot_fuse;
  const bool may_be_coarse =
      fast_math && (is_narrow_float(fused.store.dtype) || bit_width(fused.store.dtype) == 8);

  // Of the operands that are the same in all rows, and of the others.
  std::array<std::string, 2> fields, fetches;
  std::string statements;
  const auto value = [](int at) { return format("v{}", at); };
  const auto fetch = [&](const Instruction& load) {
    const size_t number = fused.loads.size();
    if (first_operand + number == device::GemmParams::most_operands || byte_size(load.dtype, lanes) < 4)
      throw cannot_fuse;
    const Access& access = fused.loads.emplace_back(access_of(region, load, columns, lanes));
    const std::string type = format("{}, {}", name_of(load.dtype), lanes);
    const bool by_row = access.pitch != 0;
    fields.at(by_row ? 1 : 0) += format("Words<{}> x{}; ", type, number);
    fetches.at(by_row ? 1 : 0) += format(
        "\n        fetch_operand<{}, {}, {}>(operands[{}], {}, column, end),", type, access.lanes_text(),
        access.repeats != 1 || access.period != 0, first_operand + number, by_row ? "row" : "0");
    return format("bit_cast<Vec<{}>>({}.x{})", type, by_row ? "of_row" : "of_column", number);
  };
  const auto expression = [&](const Instruction& instruction) {
    switch (instruction.code) {
      case Code::Result: return format("given[{}]", instruction.slot);
      case Code::Literal: return format("splat<{}>({})", lanes, literal_text(literal_value(instruction)));
      case Code::Load: return fetch(instruction);
      case Code::Convert: ++fused.cost; return conversion_text(region.body, instruction, value);
      case Code::Apply: {
        const bool is_coarse =
            may_be_coarse && instruction.fn == Fn::GeluTanh && instruction.dtype == DType::F32;
        fused.cost += is_cheap(instruction.fn) ? 1 : is_coarse ? 8 : 20;
        return ferrule::format("{}({})", is_coarse ? "coarse_gelu_tanh" : function_name(instruction.fn),
                               join(instruction.args, ", ", value));
      }
      case Code::Reduce:
        return format("reduce_row<{}>({}, {}, [](auto a, auto b) {{ return {}(a, b); }})", columns,
                      value(instruction.args[0]),
                      literal_text(identity_of(instruction.reduction, instruction.dtype)),
                      combiner_name(instruction.reduction));
      default: throw cannot_fuse;
    }
  };
  for (int at = 0; at + 1 < std::ssize(region.body); ++at)
    statements += format("      const auto {} = {};\n", value(at), expression(region.body[at]));

  const auto result = std::ranges::find(region.body, Code::Result, &Instruction::code);
  const DType given = result == region.body.end() ? DType::F32 : widened(result->dtype);
  fused.text = format(R"({{
    struct ByColumn {{ {}}};
    struct ByRow {{ {}}};
    static FERRULE_DEVICE ByColumn by_column(const GemmOperand* operands, int column, int end) {{
      return {{{}}};
    }}
    static FERRULE_DEVICE ByRow by_row(const GemmOperand* operands, int row, int column, int end) {{
      return {{{}}};
    }}
    static FERRULE_DEVICE auto apply(const Vec<{}, {}>* given, const ByColumn& of_column, const ByRow& of_row) {{
{}      return convert<{}>({});
    }}
  }};)",
                      fields[0], fields[1], fetches[0], fetches[1], name_of(given), lanes, statements,
                      name_of(fused.store.dtype), value(region.body.back().args[0]));
  return fused;
}

void BoundOperands::add(const Fused& fused, const Bindings& bindings) {
  for (const Access& load : fused.loads) {
    const int64_t period = load.period == 0 ? INT32_MAX : load.period.evaluate(bindings);
    operands_.push_back({load.place(bindings),
                         {.pitch = load.pitch.evaluate(bindings),
                          .repeats = device::Divisor::of(load.repeats.evaluate(bindings)),
                          .period = device::Divisor::of(period)}});
  }
}

void BoundOperands::fill(device::GemmOperand* operands, std::span<void* const> inputs) const {
  for (const auto& [place, operand] : operands_) {
    *operands = operand;
    operands++->data = place.in(inputs);
  }
}

}  // namespace ferrule::cuda::gemm
