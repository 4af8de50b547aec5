#pragma once

#include "device/finding.hpp"

namespace ferrule::cli {

/// The kernel cache and the tuning databases. It leaves them as they are, and creates no folder.
Findings storage_findings();

}  // namespace ferrule::cli
