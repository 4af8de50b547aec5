#pragma once

#include "api/source.hpp"

namespace ferrule::saved {

/// All of a source's options but its inputs' values, for which a loaded program compiles as it needs to.
std::string encode_options(const Source& source);
void decode_options(std::string_view bytes, std::string_view calibration, Source& source);

/// The calibration is a piece of its own, which is empty if that is.
std::string encode_calibration(const Calibration& calibration);

}  // namespace ferrule::saved
