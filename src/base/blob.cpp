#include "base/blob.hpp"

#include <atomic>

#include <random>
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/named_recipe.hpp"

namespace ferrule {

struct Blob::State {
  DType dtype;
  Shape shape;
  int64_t size;
  std::function<Tensor()> make;
  std::string key;
};

namespace {

std::string key_of_contents(const Tensor& value) {
  return describe(value) + digest({value.data<char>(), static_cast<size_t>(value.bytes())});
}

/// Keys end up in files, so no other process may use this one either.
std::string unique_key() {
  static const uint64_t process = uint64_t{std::random_device()()} << 32 | std::random_device()();
  static std::atomic<int64_t> count = 0;
  return ferrule::format("#{:x}.{}", process, count++);
}

}  // namespace

Blob::Blob(const Tensor& value)
    : Blob(value.dtype(), value.shape(),
           NamedRecipe{value.size() > small_size ? key_of_contents(value) : "", [value] { return value; }}) {}

Blob::Blob(DType dtype, Shape shape, std::function<Tensor()> make) {
  const int64_t size = element_count(shape);
  std::string key;
  if (size <= small_size) {
    // The copy lets go of whatever file or blobs the recipe held.
    Tensor value = make().copy();
    key = key_of_contents(value);
    make = [value] { return value; };
  } else {
    const auto* named = make.target<NamedRecipe>();
    key = named != nullptr ? named->name : unique_key();
  }
  state_ =
      std::make_shared<const State>(State{dtype, std::move(shape), size, std::move(make), std::move(key)});
}

DType Blob::dtype() const { return state_->dtype; }
const Shape& Blob::shape() const { return state_->shape; }
int64_t Blob::size() const { return state_->size; }
const std::string& Blob::key() const { return state_->key; }

Tensor Blob::load() const {
  Tensor value = state_->make();
  FERRULE_ASSERT(value.dtype() == dtype() && value.shape() == shape());
  return value;
}

}  // namespace ferrule
