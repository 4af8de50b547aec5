#include "device/code_store.hpp"

#include <utility>

namespace ferrule {
namespace {

thread_local std::shared_ptr<CodeStore> store_in_use;

}  // namespace

CodeStore::Use::Use(std::shared_ptr<CodeStore> store)
    : previous_(std::exchange(store_in_use, std::move(store))) {}

CodeStore::Use::~Use() { store_in_use = std::move(previous_); }

std::shared_ptr<CodeStore> CodeStore::in_use() { return store_in_use; }

CodeStore::Image CodeStore::find(const std::string& kernel) const {
  const std::lock_guard lock(mutex_);
  const auto found = images_.find(kernel);
  return found == images_.end() ? nullptr : found->second;
}

void CodeStore::keep(const std::string& kernel, Image image) {
  const std::lock_guard lock(mutex_);
  images_[kernel] = std::move(image);
}

CodeStore::Images CodeStore::all() const {
  const std::lock_guard lock(mutex_);
  return images_;
}

}  // namespace ferrule
