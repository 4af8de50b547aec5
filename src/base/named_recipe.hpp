#pragma once

#include "base/blob.hpp"

namespace ferrule {

/// A blob's recipe, with a name that becomes its key. Within one model, equal names mean equal values in
/// every import and every process, so that programs can share a weight and a file can keep it.
struct NamedRecipe {
  std::string name;
  std::function<Tensor()> make;

  Tensor operator()() const { return make(); }
};

}  // namespace ferrule
