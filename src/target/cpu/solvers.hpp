// The CPU's ways to solve a problem. `refusal` sees symbolic sizes; `launch` sees known ones.
#pragma once

#include "base/error.hpp"
#include "target/cpu/host.hpp"
#include "tune/solver.hpp"

namespace ferrule::cpu {

using Refusal = std::optional<std::string>;

struct Method {
  std::string_view name;
  Refusal (*refusal)(const Problem& problem);
  std::unique_ptr<Launch> (*launch)(const Problem& problem, const Host& host);
};

extern const Method attention_method, cached_attention_method, recurrence_method;
/// A depthwise convolution and the pointwise one after it, a block of pixels at a time.
extern const Method separable_method;
/// Products with weights of 4 or 8 bits.
extern const Method packed_method;
/// For rows so long that the tiles would exponentiate them twice.
extern const Method softmax_method;
/// Regions, and any matrix product as a last resort.
extern const Method tiles_method;

std::shared_ptr<Target> make_target(const Host& host);

}  // namespace ferrule::cpu
