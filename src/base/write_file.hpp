#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace ferrule {

/// Makes the parts, in order, the file's contents. A path that cannot be opened is an InputError, and a full
/// disk a RunError.
void write_file(const std::string& path, std::initializer_list<std::string_view> parts);

/// The same through a DraftFile.
void publish_file(const std::string& path, std::initializer_list<std::string_view> parts);

}  // namespace ferrule
