// What the page's tables and charts spell alike.
#pragma once

#include "api/profile.hpp"

namespace ferrule::cli {

/// Any text, as HTML that shows it. Safe in a quoted attribute too.
std::string escaped(std::string_view text);

/// Three significant digits or the whole part, with no exponent: "0.0123", "12.3", "12,345".
std::string figure(double value);
/// "12.3 µs".
std::string duration(double ms);
/// "12.3 MB", "155 GFLOP/s".
std::string amount(double value, std::string_view unit);
/// "1 step", "2 steps".
std::string counted(size_t count, std::string_view noun);

struct StepKind {
  std::string_view css_class, title;
  bool operator==(const StepKind&) const = default;
};

/// What decides a step's colour.
StepKind kind_of(const StepProfile& step);

/// Positions in `Profile::steps`.
std::vector<size_t> slowest_first(const Profile& profile);

// The charts are SVG whose places across are percentages: they fit any width, and their text keeps its size.

std::string latency_chart(const Profile& profile);
std::string step_chart(const Profile& profile);
std::string roofline_chart(const Profile& profile);

}  // namespace ferrule::cli
