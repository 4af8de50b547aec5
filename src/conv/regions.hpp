// What the convolution solvers write their regions with.
#pragma once

#include "region/indexing.hpp"
#include "region/region_builder.hpp"
#include "tune/problem.hpp"

namespace ferrule::conv {

Dims joined(std::initializer_list<Dims> parts);
/// Without the first and last axes.
inline Dims spatial(const Dims& all) { return {all.begin() + 1, all.end() - 1}; }

/// Replaces each variable of `from` by its partner in `to`, all at once.
Dim replaced(Dim dim, const Dims& from, const Dims& to);

inline Dim offset_of(const View& view, const Dims& point) { return view.offset + dot(point, view.strides); }

/// The type in which the sums are kept.
DType sum_type(const ConvProblem& problem);

/// Appends the epilogue for one `point` of a result of `shape`, where the contraction gave `sum`.
void add_epilogue(RegionBuilder& builder, const Region& epilogue, const Dims& shape, const Dims& point,
                  int sum);

/// Simplified, with its points in the order in which it stores them, so that neighbouring threads write
/// neighbouring memory.
Region in_store_order(Region region);

/// Of the body built so far. Constants among the points are left out.
Region make_region(RegionBuilder& builder, const Dims& outer, const Dims& row = {});

}  // namespace ferrule::conv
