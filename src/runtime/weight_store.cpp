#include "runtime/weight_store.hpp"

#include <algorithm>

#include "base/parallel.hpp"

namespace ferrule {

std::vector<void*> WeightStore::fetch(const std::vector<Request>& requests) {
  const std::lock_guard lock(mutex_);
  std::vector<const Weight*> entries;
  std::map<Weight*, const Request*> missing;
  for (const Request& request : requests) {
    Weight& weight = weights_[request.blob.key() + (request.packing ? " as " + request.packing->key : "")];
    if (!weight.memory) missing.emplace(&weight, &request);
    entries.push_back(&weight);
  }
  // Largest first: the threads finish together, and the largest temporaries meet the emptiest memory.
  std::vector<std::pair<Weight*, const Request*>> jobs(missing.begin(), missing.end());
  std::ranges::stable_sort(jobs, std::greater(), [](const auto& job) { return job.second->blob.size(); });
  parallel_jobs(std::ssize(jobs), [&](int64_t job) { *jobs[job].first = load(*jobs[job].second); });

  std::vector<void*> addresses;
  addresses.reserve(entries.size());
  for (const Weight* weight : entries) addresses.push_back(weight->memory.get());
  return addresses;
}

int64_t WeightStore::bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [key, weight] : weights_) total += weight.bytes;
  return total;
}

WeightStore::Weight WeightStore::load(const Request& request) const {
  Tensor value = request.blob.load();
  if (request.packing) {
    const Tensor packed(DType::U8, {request.packing->bytes});
    request.packing->pack(value, packed.data());
    value = packed;
  }
  if (device_.is_host()) return {value.storage(), value.bytes()};
  Weight weight = {device_.allocate(value.bytes()), value.bytes()};
  const std::unique_ptr<Queue> queue = device_.create_queue();
  queue->upload(weight.memory.get(), value.data(), value.bytes());
  queue->synchronize();
  return weight;
}

}  // namespace ferrule
