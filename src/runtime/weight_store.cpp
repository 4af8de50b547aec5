#include "runtime/weight_store.hpp"

#include <algorithm>
#include <numeric>

#include "base/mapped_file.hpp"
#include "base/parallel.hpp"
#include "base/progress.hpp"

namespace ferrule {
namespace {

std::shared_ptr<void> put_on(Device& device, const Tensor& value) {
  if (device.is_host()) return value.storage();
  std::shared_ptr<void> memory = device.allocate(value.bytes());
  const std::unique_ptr<Queue> queue = device.create_queue();
  queue->upload(memory.get(), value.data(), value.bytes());
  queue->synchronize();
  return memory;
}

Tensor bytes_on(Device& device, const std::shared_ptr<void>& memory, int64_t bytes) {
  if (device.is_host()) return {DType::U8, {bytes}, memory};
  Tensor copy(DType::U8, {bytes});
  device.create_queue()->download(copy.data(), memory.get(), bytes);
  return copy;
}

bool takes_work(const WeightRequest& request) {
  return request.packing || !(request.blob.is_small() || MappedFile::is_verbatim(request.blob));
}

}  // namespace

std::vector<std::shared_ptr<void>> WeightPool::fetch(Device& device,
                                                     std::span<const WeightRequest* const> requests) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry.second.memory.expired(); });
  // Largest first: the threads finish together, and the largest temporaries meet the emptiest memory.
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return requests[i]->blob.size(); });

  std::vector<std::shared_ptr<void>> memory(requests.size());
  parallel_jobs(std::ssize(order), [&](int64_t job) {
    checkpoint("loading weights");
    const size_t i = order[job];
    if (const auto known = entries_.find(requests[i]->key()); known != entries_.end())
      memory[i] = known->second.memory.lock();
    if (!memory[i]) memory[i] = put_on(device, prepare(*requests[i]));
  });
  for (size_t i = 0; i < requests.size(); ++i)
    entries_[requests[i]->key()] = {memory[i], requests[i]->bytes(), takes_work(*requests[i])};
  return memory;
}

Tensor WeightPool::prepare(const WeightRequest& request) const {
  const auto saved = saved_.find(request.key());
  if (saved != saved_.end() && saved->second.size() == request.bytes()) return saved->second.load();
  if (!request.packing) return request.blob.load();
  const Tensor value = request.blob.load();
  Tensor packed(DType::U8, {request.packing->bytes});
  request.packing->pack(value, packed.data());
  return packed;
}

WeightPool::Saved WeightPool::worth_saving(Device& device) const {
  const std::lock_guard lock(mutex_);
  Saved weights = saved_;
  for (const auto& [key, entry] : entries_) {
    const std::shared_ptr<void> memory = entry.memory.lock();
    if (!memory || !entry.took_work || weights.contains(key)) continue;
    weights[key] = {DType::U8, {entry.bytes}, [&device, memory, bytes = entry.bytes] {
                      return bytes_on(device, memory, bytes);
                    }};
  }
  return weights;
}

std::vector<void*> WeightStore::fetch(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<void>*> places;
  std::map<std::shared_ptr<void>*, size_t> position_in_missing;
  std::vector<const Request*> missing;
  for (const Request& request : requests) {
    std::shared_ptr<void>* place = places.emplace_back(&held_[request.key()]);
    if (!*place && position_in_missing.emplace(place, missing.size()).second) missing.push_back(&request);
  }
  if (!missing.empty()) {
    const std::vector<std::shared_ptr<void>> fetched = pool_.fetch(device_, missing);
    for (const auto& [place, i] : position_in_missing) *place = fetched[i], bytes_ += missing[i]->bytes();
  }

  std::vector<void*> addresses;
  addresses.reserve(places.size());
  for (const std::shared_ptr<void>* place : places) addresses.push_back(place->get());
  return addresses;
}

int64_t WeightStore::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

}  // namespace ferrule
