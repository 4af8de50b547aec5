#include "target/cpu/tiles/split.hpp"

#include <algorithm>
#include <set>

#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule::cpu {
namespace {

/// Each piece is lowered on its own, which takes time at bind.
constexpr size_t most_pieces = 128;

/// The ends of `variable`, and each value at which a guard starts or stops holding for the whole row.
Ints borders_of(const Region& region, Dim variable) {
  const int64_t extent = variable.extent().value();
  const auto in_row = [&](Dim other) { return std::ranges::count(region.row, other) != 0; };
  std::set<int64_t> borders = {0, extent};
  for (const Instruction& instruction : region.body) {
    for (const Dim guard : instruction.guards) {
      const Dim slope = linear_coefficient(guard, variable).value_or(0), rest = guard - slope * variable;
      if (slope == 0 || !slope.is_constant() || !std::ranges::all_of(variables_of(rest), in_row)) continue;
      const Dim least = rest.bounds().min;
      const Dim border = slope.value() > 0 ? ceil_div(-least, slope) : floor_div(least, -slope) + 1;
      borders.insert(std::clamp<int64_t>(border.value(), 0, extent));
    }
  }
  return {borders.begin(), borders.end()};
}

/// With `variable` kept to [begin, end), and the guards that this settles taken out.
Region restricted(const Region& region, Dim variable, int64_t begin, int64_t end) {
  const Dim shorter = Dim::index(variable.index_id(), end - begin);
  Region piece{.outer = region.outer, .row = region.row};
  std::ranges::replace(piece.outer, variable, shorter);
  piece.outer = variables_among(piece.outer);

  RegionBuilder builder;
  std::vector<int> moved;
  std::vector<std::optional<bool>> settled(region.body.size());
  // The variables of other pieces' gathers, which would each cost this one a lookup.
  Dims unused;
  const auto narrowed = [&](Dim dim) {
    for (const Dim looked_up : unused) dim = substitute(dim, looked_up, 0);
    return substitute(dim, variable, shorter + begin);
  };
  for (Instruction in : region.body) {
    in.index = narrowed(in.index);
    for (Dim& guard : in.guards) guard = narrowed(guard);
    const bool never = std::ranges::any_of(in.guards, [](Dim guard) { return known_lt(guard, 0); });
    const bool always = std::ranges::all_of(in.guards, [](Dim guard) { return known_le(0, guard); });
    if (in.code == Code::Inside && (never || always)) settled[moved.size()] = !never;

    if (in.code == Code::Apply && in.fn == Fn::Where && settled[in.args[0]].has_value()) {
      moved.push_back(moved[in.args[*settled[in.args[0]] ? 1 : 2]]);
    } else if ((in.code == Code::Load || in.code == Code::Lookup) && never) {
      if (in.code == Code::Lookup && in.index.is_index()) unused.push_back(in.index);
      moved.push_back(builder.literal(in.dtype, 0));
    } else {
      for (int& arg : in.args) arg = moved[arg];
      moved.push_back(builder.add(std::move(in)));
    }
  }
  piece.body = builder.take_body();
  return piece;
}

}  // namespace

std::vector<Region> split_at_guards(const Region& region) {
  const Region whole = simplified(region);
  std::vector<Region> pieces = {whole};
  if (whole.row_size() == 0) return pieces;
  for (const Dim variable : whole.outer) {
    const Ints borders = borders_of(whole, variable);
    if (borders.size() <= 2 || pieces.size() * (borders.size() - 1) > most_pieces) continue;
    std::vector<Region> finer;
    for (const Region& piece : pieces) {
      for (size_t i = 1; i < borders.size(); ++i) {
        finer.push_back(restricted(piece, variable, borders[i - 1], borders[i]));
      }
    }
    pieces = std::move(finer);
  }
  if (pieces.size() > 1) std::ranges::transform(pieces, pieces.begin(), simplified);
  return pieces;
}

}  // namespace ferrule::cpu
