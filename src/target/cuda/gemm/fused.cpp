#include "target/cuda/gemm/fused.hpp"

#include <algorithm>
#include <array>

#include "region/region_builder.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/kernels/gemm_params.cuh"

namespace ferrule::cuda::gemm {
namespace {

constexpr Unsuited cannot_fuse = {"cannot fuse this epilogue"};

/// The axes that move the access must be neighbours, and evenly spaced.
Access access_of(const Instruction& instruction, Dims rows, int64_t columns, int64_t lanes) {
  if (!instruction.guards.empty()) throw cannot_fuse;
  Access access = {.slot = instruction.slot, .dtype = instruction.dtype, .offset = instruction.index};
  const auto take_stride = [&](Dim variable) {
    const std::optional<Dim> stride = linear_coefficient(access.offset, variable);
    if (!stride) throw cannot_fuse;
    access.offset = access.offset - *stride * variable;
    return *stride;
  };
  Dim along = 1;
  if (columns > 1) along = take_stride(rows.back()), rows.pop_back();
  if (along != 0 && along != 1) throw cannot_fuse;

  Dim count = 1;
  for (auto variable = rows.rbegin(); variable != rows.rend(); ++variable) {
    const Dim stride = take_stride(*variable);
    if (stride == 0) {
      if (count == 1) access.repeats *= variable->extent();
      if (count != 1) access.period = count;
      continue;
    }
    if (count == 1) access.pitch = stride;
    if (access.period != 0 || stride != access.pitch * count) throw cannot_fuse;
    count *= variable->extent();
  }
  if (count == 1) access.repeats = 1;
  if (std::ranges::any_of(variables_of(access.offset + access.pitch), &Dim::is_index)) throw cannot_fuse;

  const bool is_aligned =
      columns % lanes == 0 && known_multiple(access.offset, lanes) && known_multiple(access.pitch, lanes);
  access.lanes = along == 0   ? Access::Lanes::Same
                 : is_aligned ? Access::Lanes::Aligned
                              : Access::Lanes::Unaligned;
  return access;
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

Fused describe_fused(const Region& region, int64_t columns, int64_t lanes, int first_operand,
                     bool fast_math) {
  Fused fused = {.store = access_of(region.body.back(), region.outer, columns, lanes)};
  if (fused.store.lanes == Access::Lanes::Same || fused.store.repeats != 1 || fused.store.period != 0)
    throw cannot_fuse;
  const bool may_be_coarse = fast_math && is_narrow_float(fused.store.dtype);

  // Of the operands that are the same in all rows, and of the others.
  std::array<std::string, 2> fields, fetches;
  std::string statements;
  const auto value = [](int at) { return format("v{}", at); };
  const auto fetch = [&](const Instruction& load) {
    const size_t number = fused.loads.size();
    if (first_operand + number == device::GemmParams::most_operands) throw cannot_fuse;
    const Access& access = fused.loads.emplace_back(access_of(load, region.outer, columns, lanes));
    const std::string type = format("{}, {}", name_of(load.dtype), lanes);
    const bool by_row = access.pitch != 0;
    fields.at(by_row ? 1 : 0) += format("Words<{}> x{}; ", type, number);
    fetches.at(by_row ? 1 : 0) += format(
        "\n        fetch_operand<{}, {}, {}>(p.operands[{}], {}, column, end),", type, access.lanes_text(),
        access.repeats != 1 || access.period != 0, first_operand + number, by_row ? "row" : "0");
    return format("bit_cast<Vec<{}>>({}.x{})", type, by_row ? "of_row" : "of_column", number);
  };
  const auto expression = [&](const Instruction& instruction) {
    switch (instruction.code) {
      case Code::Result: return format("given[{}]", instruction.slot);
      case Code::Literal: return format("splat<{}>({})", lanes, literal_text(literal_value(instruction)));
      case Code::Load: return fetch(instruction);
      case Code::Convert:
        ++fused.cost;
        return format("convert<{}>({})", name_of(instruction.dtype), value(instruction.args[0]));
      case Code::Apply: {
        const bool is_coarse =
            may_be_coarse && instruction.fn == Fn::GeluTanh && instruction.dtype == DType::F32;
        fused.cost += is_cheap(instruction.fn) ? 1 : is_coarse ? 8 : 20;
        return ferrule::format("{}({})", is_coarse ? "coarse_gelu_tanh" : function_name(instruction.fn),
                               join(instruction.args, ", ", value));
      }
      default: throw cannot_fuse;
    }
  };
  for (int at = 0; at + 1 < std::ssize(region.body); ++at)
    statements += format("      const auto {} = {};\n", value(at), expression(region.body[at]));

  fused.text = format(R"({{
    struct ByColumn {{ {}}};
    struct ByRow {{ {}}};
    static FERRULE_DEVICE ByColumn by_column(const GemmParams& p, int column, int end) {{
      return {{{}}};
    }}
    static FERRULE_DEVICE ByRow by_row(const GemmParams& p, int row, int column, int end) {{
      return {{{}}};
    }}
    static FERRULE_DEVICE auto apply(const Vec<f32, {}>* given, const ByColumn& of_column, const ByRow& of_row) {{
{}      return convert<{}>({});
    }}
  }};)",
                      fields[0], fields[1], fetches[0], fetches[1], lanes, statements,
                      name_of(fused.store.dtype), value(region.body.back().args[0]));
  return fused;
}

}  // namespace ferrule::cuda::gemm
