// What a target provides: memory, queues, and steps to launch on them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/tensor.hpp"

namespace ferrule {

/// An ordered stream of work. On the host, work is done by the time it has been issued.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void synchronize() = 0;
  /// Returns a function that issues again all that `issue` issues, as cheaply as the device can.
  virtual std::function<void()> record(std::function<void()> issue) = 0;
  /// How many kernels and copies `issue` would launch, where the device can tell. Runs nothing.
  virtual std::optional<int64_t> count_kernels(const std::function<void()>& /*issue*/) { return {}; }
  /// In order with the queue's work. The host memory may be reused as soon as these return.
  virtual void upload(void* device, const void* host, int64_t bytes) = 0;
  virtual void download(void* host, const void* device, int64_t bytes) = 0;
  /// Within the device, in order with the queue's work. Does not wait.
  virtual void copy(void* to, const void* from, int64_t bytes) = 0;

  // For work beside other libraries. A stream is a CUstream; devices that have none ignore these.

  /// The one to which work goes now.
  virtual void* stream() const { return nullptr; }
  /// Until `detach`, work goes to the caller's stream, still after all that was issued before.
  virtual void attach(void* /*stream*/) {}
  virtual void detach() noexcept {}
};

/// All calls may come from any thread.
class Device {
 public:
  virtual ~Device() = default;
  /// For people: "NVIDIA H100 80GB HBM3 (sm_90)".
  virtual std::string description() const = 0;
  /// Whether steps can read ordinary host memory, so that inputs and plain weights need no copy.
  virtual bool is_host() const = 0;
  /// Aligned to 256 bytes. Throws OutOfMemory.
  virtual std::shared_ptr<void> allocate(int64_t bytes) = 0;
  /// Zeroed memory that both steps and the host can use at the same address.
  virtual std::shared_ptr<void> allocate_shared(int64_t bytes) = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// Whether steps can use this memory, wherever it came from.
  virtual bool can_address(const void* /*start*/, int64_t /*bytes*/) const { return true; }
  /// Waits for all queues, and for other libraries' streams.
  virtual void synchronize() {}
  /// Makes what the stream `later` is given from now on wait for all that `earlier` has been given.
  virtual void order_streams(void* /*earlier*/, void* /*later*/) {}
};

/// Where a step reports an index out of range. Whoever first exchanges `raised` from 0 to 1 writes the rest.
struct Fault {
  int64_t index, extent;
  int32_t raised;
};

/// How a launch runs beside its neighbours in the queue. The leader waits for all before it, and only then
/// lets its followers start. They need none of each other's results, and wait only before they end.
enum class Overlap { None, Leads, Follows };

/// Each pointer is the start of a whole buffer, aligned to 256 bytes on a GPU and to its element on the host.
/// No output overlaps an input.
struct Arguments {
  std::span<void*const> inputs, outputs;
  void* workspace = nullptr;
  Fault* fault = nullptr;
  Overlap overlap = Overlap::None;
};

/// A layout of its own in which a step wants a constant input.
struct Packing {
  /// Names the layout: steps that ask for the same constant under the same key share one copy.
  std::string key;
  int64_t bytes = 0;
  /// Fills `bytes` of host memory from the whole constant.
  std::function<void(const Tensor& constant, void* packed)> pack;
};

/// A step with all sizes known. It holds no weights and no addresses: equal steps of a model share one.
class Launch {
 public:
  virtual ~Launch() = default;
  /// If it is recordable, allocates nothing and does not wait for the device.
  virtual void issue(Queue& queue, const Arguments& arguments) const = 0;
  /// If not, `issue` is called for every run, and never inside `Queue::record`.
  virtual bool is_recordable() const { return true; }
  /// Whether it heeds `Arguments::overlap`.
  virtual bool can_overlap() const { return false; }
  virtual int64_t workspace_bytes() const { return 0; }
  /// Asked for each input that is a constant.
  virtual std::optional<Packing> packing(int /*input*/) const { return std::nullopt; }
  /// Whether it rounds f32 operands to TF32.
  virtual bool uses_tf32() const { return false; }
  /// What the solver chose, for profiles: a tile shape, a library's engine.
  virtual std::string detail() const { return {}; }
};

/// The host's memory, with queues that run each step on the calling thread under `ThreadLimit(threads)`.
std::shared_ptr<Device> make_host_device(std::string description, int threads);

}  // namespace ferrule
