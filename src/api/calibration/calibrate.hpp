// Runs samples through the float model, on the CPU, for what the passes must know of its values. One sample
// is in memory at a time.
#pragma once

#include "api/calibration/histogram.hpp"
#include "api/calibration/samples.hpp"

namespace ferrule {

struct CalibrationRequest {
  std::vector<Sample> samples;
  std::optional<RangeMethod> method = std::nullopt;
};

/// Fills `source.compile.calibration` with what its precisions need. Samples replace all that is there.
/// Without any, only missing ranges are measured: on generated data, with a warning.
void calibrate(Source& source, const CalibrationRequest& request);

}  // namespace ferrule
