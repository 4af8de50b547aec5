#pragma once

#include <string>
#include <vector>

namespace ferrule {

/// One fact about an installation.
struct Finding {
  enum class State {
    Fine,
    /// Ferrule works without it.
    Absent,
    Faulty,
  };

  State state;
  std::string subject, text;
  /// What to do about it, if it is not fine.
  std::string fix = {};
};

using Findings = std::vector<Finding>;

}  // namespace ferrule
