#pragma once

#include <list>

#include "plan/segments.hpp"
#include "runtime/resources.hpp"

namespace ferrule {

/// Binds one segment to sizes and issues it. It remembers the latest few bindings, which own no memory: each
/// holds launches, offsets into the shared scratch, and a recording that lasts while no address changes.
class SegmentRunner {
 public:
  static constexpr size_t most_bindings = 16;

  /// `places`, `steps` and `faults` have an element for each of the plan's buffers or steps.
  SegmentRunner(Resources& resources, const Plan& plan, Segment segment, std::span<Place> places,
                std::span<BoundStep> steps, std::span<Fault* const> faults);
  SegmentRunner(const SegmentRunner&) = delete;
  ~SegmentRunner();

  const Segment& segment() const { return segment_; }

  /// Binds if the sizes are new, and finds a place for all that the segment writes. What it reads must have
  /// one already.
  void prepare(const Bindings& sizes);

  // These need `prepare` first, with no other segment's in between.

  void record();
  /// Records when it meets the same sizes and addresses a second time: many are never met again.
  void launch();
  void issue(int step) const;
  Arguments arguments(int step) const;

 private:
  struct Binding;
  Binding bind(const Bindings& sizes) const;
  void fetch_weights(Binding& binding) const;
  void issue(const Binding& binding, int step) const;
  Arguments arguments(const Binding& binding, int step) const;

  Resources& resources_;
  const Plan& plan_;
  Segment segment_;
  std::span<Place> places_;
  std::span<BoundStep> steps_;
  std::span<Fault* const> faults_;
  /// The latest first.
  std::list<Binding> bindings_;
};

}  // namespace ferrule
