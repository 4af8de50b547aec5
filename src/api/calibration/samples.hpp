#pragma once

#include "api/source.hpp"

namespace ferrule {

/// The inputs of one run.
struct Sample {
  /// For errors.
  std::string name;
  /// By name. Only those that the model takes are ever read.
  std::map<std::string, std::function<Tensor()>> tensors;
};

/// One for each subfolder, whose NAME.npy files are its tensors. Without subfolders, one for each .npy file.
std::vector<Sample> samples_in(const std::string& folder);

/// At the sizes that the source settles, or else small ones.
Sample generated_sample(const Source& source);

/// In the order and the types of the model's inputs. A fixed size must be as the file declares it or as the
/// options settle it.
Tensors read_sample(const Sample& sample, const std::vector<Declared>& declared,
                    const std::vector<Declared>& settled);

}  // namespace ferrule
