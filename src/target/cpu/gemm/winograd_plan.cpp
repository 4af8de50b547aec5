#include "target/cpu/gemm/winograd_plan.hpp"

#include "target/cpu/host.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t most_floats_transformed_ahead = 600 << 10;

int64_t groups_in_slab(const Plane& plane, int64_t lanes) {
  int64_t groups = std::max<int64_t>(lanes / std::max(plane.channels, plane.filters), 1);
  while (plane.groups % groups != 0) --groups;
  return groups;
}

}  // namespace

WinogradPlan::WinogradPlan(const Plane& plane, const Winograd& form, int64_t lanes)
    : plane(plane),
      form(&form),
      lanes(lanes),
      points(int64_t{form.y.points} * form.x.points),
      down(divide_up(plane.y.results, form.y.results())),
      across(divide_up(plane.x.results, form.x.results())),
      tiles(plane.images * down * across),
      slabs(plane.groups / groups_in_slab(plane, lanes)),
      channels(plane.groups / slabs * plane.channels),
      filters(plane.groups / slabs * plane.filters),
      transforms_ahead(slabs * points * channels * round_up(filters, lanes) <= most_floats_transformed_ahead),
      // A block's points, before and after the products, stay in the second-level cache.
      most_tiles(slabs == 1 && (!transforms_ahead || points <= 16) ? 48 : 24) {}

bool WinogradPlan::suits(const Plane& plane, const Winograd& form) {
  const auto fits = [](const Plane::Axis& axis, WinogradAxis of_form) {
    return axis.taps == of_form.taps && axis.stride == 1 && axis.dilation == 1;
  };
  return fits(plane.y, form.y) && fits(plane.x, form.x);
}

std::string WinogradPlan::name() const { return format("{}x{}", form->y.results(), form->x.results()); }

/// In multiply-adds of a vector, for one slab.
double WinogradPlan::relative_time() const {
  // Of transforming one vector at one point, with its loads and stores.
  constexpr double sample_cost = 7, weight_cost = 8;
  const auto vectors = [&](int64_t count) { return static_cast<double>(divide_up(count, lanes)); };
  const double weights = static_cast<double>(channels) * vectors(filters);
  const double for_a_tile = 1.1 * weights + sample_cost * (vectors(channels) + vectors(filters));
  // Weights that are transformed ahead must still be read, which few tiles cannot hide.
  const double for_a_block = transforms_ahead && tiles >= 8 ? 0 : weight_cost * weights;
  const double own =
      static_cast<double>(points) * (static_cast<double>(tiles) * for_a_tile +
                                     static_cast<double>(divide_up(tiles, most_tiles)) * for_a_block);
  // A direct sum leaves the lanes beyond a group's filters idle, and runs at half its pace on narrow groups.
  const double slowness = plane.groups > 1 && plane.filters < 2 * lanes ? 2 : 1;
  return own /
         (slowness * static_cast<double>(plane.pixels() * plane.taps() * channels) * vectors(plane.filters));
}

}  // namespace ferrule::cpu
