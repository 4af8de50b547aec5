#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ferrule {

/// Both are the same in every process and release.
uint64_t hash64(std::string_view bytes);
/// 128 bits as 32 hexadecimal digits.
std::string digest(std::string_view bytes);

}  // namespace ferrule
