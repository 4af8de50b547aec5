#pragma once

#include <optional>
#include <string_view>

namespace ferrule {

/// For the name of one of MIGraphX's passes, what does its work here.
std::optional<std::string_view> counterpart_of_pass(std::string_view name);

}  // namespace ferrule
