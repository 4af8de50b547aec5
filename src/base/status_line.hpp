// A last line on the terminal that is drawn again and again, and gives way to all other output.
#pragma once

#include <cstdio>
#include <string_view>

namespace ferrule {

/// On stderr, which the caller knows to be a terminal that the text fits. Empty text erases it.
void show_status_line(std::string_view text);

/// Erases the status line if it shows, then writes and flushes. A failure is left in the stream's flag.
void write_stream(std::FILE* stream, std::string_view text);

}  // namespace ferrule
