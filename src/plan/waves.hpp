// A wave is a stretch of steps of which none reads what another writes, so a device may run them side by
// side.
#pragma once

#include "plan/plan.hpp"

namespace ferrule {

/// Brings the steps of parallel branches together, and marks them with `Step::joins_wave`.
void form_waves(Plan& plan);

/// The first and the last step of this step's wave.
int start_of_wave(const Plan& plan, int step);
int end_of_wave(const Plan& plan, int step);

}  // namespace ferrule
