#pragma once

#include <map>

#include "base/mapped_file.hpp"

namespace ferrule {

/// A model's bytes, and those of the weights files that it names. Threads and copies share the mappings.
class ModelFiles {
 public:
  /// By the name that the model gives each.
  using Weights = std::map<std::string, std::shared_ptr<MappedFile>, std::less<>>;

  /// Its weights files lie beside it.
  explicit ModelFiles(const std::string& path);
  /// Weights files that are not among `weights` are looked for beside the path `beside`, if there is one.
  ModelFiles(std::string name, std::shared_ptr<MappedFile> model, Weights weights, std::string beside = {});

  /// The same files, each as a `MappedFile::snapshot`.
  ModelFiles snapshot() const;

  /// For messages: usually the path.
  const std::string& name() const;
  const std::shared_ptr<MappedFile>& model() const;
  /// Mapped when it is first asked for. One that is missing, or outside the model's folder, is an InputError.
  const MappedFile& weights(std::string_view location) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ferrule
