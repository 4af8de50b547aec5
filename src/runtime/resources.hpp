// What the parts of one context share.
#pragma once

#include "runtime/program.hpp"

namespace ferrule {

class Resources;

/// Where a buffer is: in device memory of its own, which only grows, or in someone else's.
class Place {
 public:
  std::byte* address() const { return address_; }
  void borrow(void* address) { address_ = static_cast<std::byte*>(address); }
  /// Makes it memory of its own, of at least `bytes`. If it has to move, the first `kept` bytes move too.
  void reserve(Resources& resources, int64_t bytes, int64_t kept = 0);

  /// If not null, a result of the plan is written here and not to scratch memory.
  std::byte* destination = nullptr;

 private:
  std::byte* address_ = nullptr;
  std::shared_ptr<void> memory_;
  int64_t capacity_ = 0;
};

class Resources {
 public:
  explicit Resources(const Program& compiled);

  Device& device() const { return program.target().device(); }
  /// Where the step reports an index out of range. Each step asks once.
  Fault* watch(const Step& step);
  bool has_fault() const;
  /// Once the queue is idle: the first reported fault, as a RunError that names the user's node.
  void check_faults();
  /// Adds to the times of the latest run that bound anything.
  SetupTimes& times_of_bind();

  const Program& program;
  std::unique_ptr<Queue> queue;
  /// For the locals and workspaces of whichever segment is running.
  Place scratch;
  /// By all places.
  int64_t reserved_bytes = 0;
  SetupTimes times;
  bool has_new_inputs = false;

 private:
  std::shared_ptr<void> faults_;
  std::vector<const Step*> watched_;
};

/// The cause, after the names of the user's nodes.
std::string blame(const Step& step, std::string_view cause);
[[noreturn]] void fail_in(const Step& step, std::string_view cause);

}  // namespace ferrule
