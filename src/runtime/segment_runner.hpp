#pragma once

#include <list>

#include "plan/segments.hpp"
#include "runtime/address_history.hpp"
#include "runtime/resources.hpp"

namespace ferrule {

/// Binds one segment to sizes and issues it. It remembers the latest few bindings, which own no memory: each
/// holds launches, offsets into the shared scratch, and recordings for the latest few sets of addresses.
class SegmentRunner {
 public:
  static constexpr size_t most_bindings = 16;
  /// On the host, and with no convolution, for which a library may generate code, a binding is small.
  static constexpr size_t most_light_bindings = 128;
  /// One more than the callers' addresses take, for the context's own.
  static constexpr size_t most_recordings = AddressHistory::most_entries + 1;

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
  void choose_overlaps(Binding& binding) const;
  void fetch_weights(Binding& binding) const;
  void select_binding(const Bindings& sizes);
  void point_calls(Binding& binding);
  void select_recording(Binding& binding) const;
  void issue(const Binding& binding, int step, Overlap overlap) const;
  void issue(const Binding& binding, int first, int last) const;
  Arguments arguments(const Binding& binding, int step) const;

  Resources& resources_;
  const Plan& plan_;
  Segment segment_;
  std::span<Place> places_;
  std::span<BoundStep> steps_;
  std::span<Fault* const> faults_;
  /// The positions among the locals of the plan's outputs.
  std::vector<size_t> results_;
  /// The buffers that it uses and that may lie outside scratch memory, constants apart.
  std::vector<int> ports_;
  /// Of scratch memory and of each port, as `prepare` found them.
  std::vector<void*> addresses_;
  size_t kept_bindings_;
  /// The latest first.
  std::list<Binding> bindings_;
};

}  // namespace ferrule
