// What lets threads, and streams, share one handle.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "device/device.hpp"

namespace ferrule::capi {

/// The stream of a call that does not wait for its work. Nothing for one that does.
using CallersStream = std::optional<void*>;

/// A `Lane` is what one call needs to itself: a queue and scratch memory. There are as many as calls have
/// ever overlapped. One whose work may still be queued is kept for its stream, so that streams run side by
/// side.
template <class Lane>
class Lanes {
  struct Slot {
    Lane lane = {};
    bool is_taken = false;
    int waiters = 0;
    CallersStream stream = std::nullopt;
  };

 public:
  /// With this many kept for other streams, a call queues behind one instead of taking more memory.
  static constexpr int most_streams = 4;

  class Lease {
   public:
    Lease(Lanes& lanes, Slot& slot) : lanes_(lanes), slot_(slot) { slot.is_taken = true; }
    Lease(const Lease&) = delete;
    ~Lease() {
      const std::lock_guard lock(lanes_.mutex_);
      slot_.is_taken = false;
      if (slot_.waiters > 0) lanes_.returned_.notify_all();
    }

    Lane& operator*() const { return slot_.lane; }
    Lane* operator->() const { return &slot_.lane; }

   private:
    Lanes& lanes_;
    Slot& slot_;
  };

  Lease take(CallersStream stream) {
    const std::lock_guard lock(mutex_);
    Slot& slot = choose(stream);
    if (stream) slot.stream = stream;
    return {*this, slot};
  }

  /// Calls `finish` with each lane that may have queued work, once that is free.
  void drain(const auto& finish) {
    for (size_t i = 0;; ++i) {
      std::unique_lock lock(mutex_);
      if (i == slots_.size()) return;
      Slot& slot = slots_[i];
      if (!slot.stream) continue;
      ++slot.waiters;
      returned_.wait(lock, [&] { return !slot.is_taken; });
      --slot.waiters;
      const Lease lease(*this, slot);
      lock.unlock();
      finish(*lease);
      const std::lock_guard forgetting(mutex_);
      slot.stream.reset();
    }
  }

 private:
  Slot& choose(CallersStream stream) {
    Slot *unused = nullptr, *of_another = nullptr;
    int of_others = 0;
    for (Slot& slot : slots_) {
      if (slot.is_taken || slot.waiters > 0) continue;
      if (slot.stream == stream) return slot;
      (slot.stream ? of_another : unused) = &slot;
      of_others += slot.stream ? 1 : 0;
    }
    if (unused != nullptr) return *unused;
    return of_others >= most_streams ? *of_another : slots_.emplace_back();
  }

  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Slot> slots_;
};

/// Sends a queue's work to the caller's stream, if there is one, until the scope ends.
class Attachment {
 public:
  Attachment(Queue& queue, CallersStream stream) : queue_(stream ? &queue : nullptr) {
    if (stream) queue.attach(*stream);
  }
  Attachment(const Attachment&) = delete;
  ~Attachment() {
    if (queue_ != nullptr) queue_->detach();
  }

 private:
  Queue* queue_;
};

}  // namespace ferrule::capi
