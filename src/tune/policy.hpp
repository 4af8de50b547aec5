#pragma once

#include "tune/race.hpp"

namespace ferrule {

/// What a request and the settings together ask of a search.
struct Policy {
  Effort effort = Effort::Immediate;
  bool reads_shipped = true, saves = true;
  /// What becomes of a solver that has a record.
  bool times_again = false, tunes_again = false, verifies_shipped = false;
  Race::Limits limits;
};

Policy policy_for(const Problem& problem, const Request& request, const Controls& controls);

}  // namespace ferrule
