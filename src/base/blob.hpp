#pragma once

#include <functional>
#include <memory>

#include "base/tensor.hpp"

namespace ferrule {

/// The value of a constant. A large one is a recipe (a range of a mapped file, or a fold of other blobs) that
/// is carried out when the weight is put on its device, so no intermediate copy of a model is ever kept.
class Blob {
 public:
  /// Up to this many elements, a blob is held in memory and is cheap to inspect.
  static constexpr int64_t small_size = 4096;

  Blob() : Blob(Tensor()) {}
  explicit Blob(const Tensor& value);
  /// `make` may be called any number of times, from any thread. A small blob calls it at once.
  Blob(DType dtype, Shape shape, std::function<Tensor()> make);

  DType dtype() const;
  const Shape& shape() const;
  int64_t size() const;
  bool is_small() const { return size() <= small_size; }

  /// The elements, which must not be written. A large blob computes them anew for each call.
  Tensor load() const;

  /// Equal keys mean equal values: a digest of the contents if small, else the blob's identity.
  const std::string& key() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace ferrule
