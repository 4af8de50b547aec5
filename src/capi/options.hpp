#pragma once

#include "api/calibration/calibrate.hpp"
#include "ferrule/ferrule.h"

/// Only what was set, since a saved program brings options of its own.
struct ferrule_options {
  struct Axis {
    ferrule::Interval range;
    std::string name;
  };

  /// Puts what was set in the place of what is there.
  void apply(ferrule::CompileOptions& options) const;
  void apply(ferrule::Source& source) const;
  ferrule::CalibrationRequest calibration_request() const;

  ferrule_format format = FERRULE_FORMAT_ANY;
  std::optional<ferrule::TargetKind> target;
  std::optional<ferrule_dtype> precision, contractions, weights;
  int64_t group_size = 0;
  ferrule::CalibrationRequest calibration;
  std::string calibration_folder;
  std::optional<bool> narrow_io, fast_math, exhaustive_tune, channels_first;
  std::optional<int> threads;
  std::map<std::string, std::vector<Axis>> input_shapes;
  std::map<std::string, ferrule::Interval> dims;
  std::optional<ferrule::Interval> default_dim;
  std::string data_folder;
  std::vector<std::string> tf_outputs;
  std::optional<std::string> note;
};

namespace ferrule::capi {

TargetKind target_kind(ferrule_target target);
/// The defaults for null.
const ferrule_options& options_at(const ferrule_options* options);

}  // namespace ferrule::capi
