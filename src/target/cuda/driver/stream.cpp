#include "target/cuda/driver/stream.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace ferrule::cuda {

Staging::Staging(const CardContext& context) {
  memory_ = context.allocate_pinned(pieces_.size() * piece_bytes);
  for (Piece& piece : pieces_) piece.drained = context.create_event();
}

void Staging::upload(CUstream stream, CUdeviceptr device, const std::byte* host, size_t bytes) {
  for (size_t done = 0; done < bytes; done += piece_bytes) {
    const size_t size = std::min(piece_bytes, bytes - done), index = next_++ % pieces_.size();
    Piece& piece = pieces_[index];
    std::byte* pinned = static_cast<std::byte*>(memory_.get()) + index * piece_bytes;
    const std::scoped_lock lock(piece.mutex);
    FERRULE_CU(cuEventSynchronize, piece.drained.get());
    std::memcpy(pinned, host + done, size);
    FERRULE_CU(cuMemcpyHtoDAsync, device + done, pinned, size, stream);
    FERRULE_CU(cuEventRecord, piece.drained.get(), stream);
  }
}

Stream::Stream(std::shared_ptr<const CardContext> context, Staging& staging,
               std::shared_ptr<const Device> card)
    : context_(std::move(context)), staging_(staging) {
  context_->make_current();
  CUstream stream = nullptr;
  FERRULE_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  route_->own = stream;
  handle_ = context_->own(stream, [card = std::move(card), route = route_](CUstream dying) {
    if (route->is_away) driver().cuEventSynchronize(route->left.get());
    driver().cuStreamSynchronize(dying);
    driver().cuStreamDestroy(dying);
  });
}

CUstream Stream::Route::next() {
  if (attached) return *attached;
  if (is_away) FERRULE_CU(cuStreamWaitEvent, own, left.get(), 0);
  is_away = false;
  return own;
}

void* Stream::stream() const {
  context_->make_current();
  return handle();
}

void Stream::attach(void* stream) {
  FERRULE_ASSERT(!is_recording_ && !route_->attached);
  context_->make_current();
  auto* const callers = static_cast<CUstream>(stream);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  FERRULE_CU(cuStreamIsCapturing, callers, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE)
    fail(
        "the stream is being captured into a CUDA graph; Ferrule replays graphs of its own, so call it "
        "outside");
  if (!route_->left) route_->left = context_->create_event();
  if (!route_->is_away) FERRULE_CU(cuEventRecord, route_->left.get(), route_->own);
  FERRULE_CU(cuStreamWaitEvent, callers, route_->left.get(), 0);
  route_->attached = callers;
}

void Stream::detach() noexcept {
  // This fails only after a fault, which the next wait reports.
  driver().cuEventRecord(route_->left.get(), *route_->attached);
  route_->attached.reset();
  route_->is_away = true;
}

void Stream::synchronize() {
  FERRULE_ASSERT(!is_recording_);
  context_->make_current();
  FERRULE_CU(cuStreamSynchronize, handle());
}

std::shared_ptr<CUgraph_st> Stream::capture(const std::function<void()>& issue) {
  FERRULE_ASSERT(!is_recording_);
  context_->make_current();
  const auto no_waits = context_->hold_off_waits();
  // Thread-local, so that other threads may allocate and synchronise meanwhile.
  FERRULE_CU(cuStreamBeginCapture, handle_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  is_recording_ = true;
  std::exception_ptr failure;
  try {
    issue();
  } catch (...) {
    failure = std::current_exception();
  }
  is_recording_ = false;
  CUgraph graph = nullptr;
  const CUresult result = driver().cuStreamEndCapture(handle_.get(), &graph);
  auto owned = graph ? context_->own(graph, driver().cuGraphDestroy) : nullptr;
  if (failure) std::rethrow_exception(failure);
  check(result, "cuStreamEndCapture");
  return owned;
}

std::function<void()> Stream::record(std::function<void()> issue) {
  const auto graph = capture(issue);
  size_t nodes = 0;
  FERRULE_CU(cuGraphGetNodes, graph.get(), nullptr, &nodes);
  if (nodes == 0) return [] {};
  CUgraphExec instance = nullptr;
  FERRULE_CU(cuGraphInstantiateWithFlags, &instance, graph.get(), 0);
  // The deleter holds the stream, and through it the kernels, until the graph is gone.
  auto executable =
      context_->own(instance, [stream = handle_](CUgraphExec dying) { driver().cuGraphExecDestroy(dying); });
  FERRULE_CU(cuGraphUpload, instance, handle());
  return [context = context_, route = route_, executable = std::move(executable)] {
    context->make_current();
    FERRULE_CU(cuGraphLaunch, executable.get(), route->next());
  };
}

std::optional<int64_t> Stream::count_kernels(const std::function<void()>& issue) {
  size_t nodes = 0;
  FERRULE_CU(cuGraphGetNodes, capture(issue).get(), nullptr, &nodes);
  return static_cast<int64_t>(nodes);
}

void Stream::upload(void* device, const void* host, int64_t bytes) {
  FERRULE_ASSERT(!is_recording_);
  context_->make_current();
  staging_.upload(handle(), device_address(device), static_cast<const std::byte*>(host), bytes);
}

void Stream::download(void* host, const void* device, int64_t bytes) {
  FERRULE_ASSERT(!is_recording_);
  context_->make_current();
  if (bytes > 0) FERRULE_CU(cuMemcpyDtoHAsync, host, device_address(device), bytes, handle());
  synchronize();
}

void Stream::copy(void* to, const void* from, int64_t bytes) {
  context_->make_current();
  if (bytes > 0) FERRULE_CU(cuMemcpyDtoDAsync, device_address(to), device_address(from), bytes, handle());
}

}  // namespace ferrule::cuda
