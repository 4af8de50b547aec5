#include "base/blob.hpp"

#include <atomic>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace ferrule {

struct Blob::State {
  DType dtype;
  Shape shape;
  int64_t size;
  std::function<Tensor()> make;
  std::string key;
};

Blob::Blob(const Tensor& value) : Blob(value.dtype(), value.shape(), [value] { return value; }) {}

Blob::Blob(DType dtype, Shape shape, std::function<Tensor()> make) {
  static std::atomic<int64_t> large_blobs = 0;
  const int64_t size = element_count(shape);
  std::string key;
  if (size <= small_size) {
    // The copy lets go of whatever file or blobs the recipe held.
    Tensor value = make().copy();
    key = describe(value) + digest({value.data<char>(), static_cast<size_t>(value.bytes())});
    make = [value] { return value; };
  } else {
    key = ferrule::format("#{}", large_blobs++);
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
