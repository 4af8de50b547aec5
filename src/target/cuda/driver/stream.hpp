// A card's queues. Private to this folder.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "device/device.hpp"
#include "target/cuda/driver/driver.hpp"

namespace ferrule::cuda {

/// A ring of pinned buffers through which all of a card's uploads pass. Threads fill their pieces side by
/// side while earlier pieces cross the bus; the driver would stage pageable memory for one thread at a time.
class Staging {
 public:
  explicit Staging(const CardContext& context);
  void upload(CUstream stream, CUdeviceptr device, const std::byte* host, size_t bytes);

 private:
  /// Long enough on the bus to hide the cost of the calls.
  static constexpr size_t piece_bytes = size_t{512} << 10;

  struct Piece {
    std::mutex mutex;
    /// Follows the last copy out of this piece.
    std::shared_ptr<CUevent_st> drained;
  };

  std::shared_ptr<void> memory_;
  std::array<Piece, 32> pieces_;
  std::atomic<size_t> next_ = 0;
};

class Stream final : public Queue {
 public:
  /// `card` keeps `staging` and the loaded kernels alive for as long as this or a recording can use them.
  Stream(std::shared_ptr<const CardContext> context, Staging& staging, std::shared_ptr<const Device> card);

  /// Where work goes now: the caller's stream while attached, except in a capture.
  CUstream handle() const { return is_recording_ ? handle_.get() : route_->next(); }

  void synchronize() override;
  /// Captures one CUDA graph, and runs nothing. `issue` may only launch.
  std::function<void()> record(std::function<void()> issue) override;
  std::optional<int64_t> count_kernels(const std::function<void()>& issue) override;
  void upload(void* device, const void* host, int64_t bytes) override;
  void download(void* host, const void* device, int64_t bytes) override;
  void copy(void* to, const void* from, int64_t bytes) override;
  void* stream() const override;
  void attach(void* stream) override;
  void detach() noexcept override;

 private:
  /// Keeps the queue's work in order as it moves between streams. Recordings share it.
  struct Route {
    CUstream own = nullptr;
    std::optional<CUstream> attached;
    /// Follows the work in the stream that was left last.
    std::shared_ptr<CUevent_st> left;
    /// The latest work is in a caller's stream. Ours waits for it only when used, since a caller that stays
    /// in its own would pay for the detour in every run.
    bool is_away = false;

    CUstream next();
  };

  std::shared_ptr<CUgraph_st> capture(const std::function<void()>& issue);

  std::shared_ptr<const CardContext> context_;
  Staging& staging_;
  std::shared_ptr<CUstream_st> handle_;
  std::shared_ptr<Route> route_ = std::make_shared<Route>();
  bool is_recording_ = false;
};

}  // namespace ferrule::cuda
