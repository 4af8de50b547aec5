#pragma once

#include "plan/plan.hpp"

namespace ferrule {

/// The steps from `first` up to `last`, with no control step among them. All their sizes are known when the
/// first one begins.
struct Segment {
  struct Local {
    int buffer;
    /// The steps that first and last use it.
    int first, last;
  };
  int first = 0, last = 0;
  /// The buffers that it writes and nothing later reads. They share scratch memory.
  std::vector<Local> locals = {};
  /// The others that it writes.
  std::vector<int> exports = {};
};

/// One before each control step and one after the last; some may be empty. Nothing runs after the outermost
/// plan's last segment, so that plan's outputs count among its locals.
std::vector<Segment> segments_of(const Plan& plan, bool is_outermost);

int64_t bytes_of(const Buffer& buffer, const Bindings& bindings);

}  // namespace ferrule
