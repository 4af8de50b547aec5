#pragma once

#include "ferrule/ferrule.h"
#include "tune/problem.hpp"

namespace ferrule::capi {

/// The arguments of `ferrule_conv_create`. Refuses those that do not fit together.
ConvProblem conv_problem(ferrule_conv_direction direction, const ferrule_tensor& x, const ferrule_tensor& w,
                         const ferrule_tensor& y, const int64_t* pads, const int64_t* strides,
                         const int64_t* dilations, int64_t groups);

}  // namespace ferrule::capi
