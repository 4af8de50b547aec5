#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// The convolution solvers that are made of regions and matrix products, and so serve any target that has
/// those: ConvGemm1x1, ConvGemmIm2col, ConvWinograd, ConvDirectDepthwise and ConvDirectNaive.
std::vector<std::unique_ptr<Solver>> make_portable_conv_solvers(Target& target);

}  // namespace ferrule
