#pragma once

#include "api/compile.hpp"
#include "import/tf/tf.hpp"

namespace ferrule {

struct SavedCache;

/// An input or an output. Sequences and optionals are the tensors that stand for them.
using Declared = onnx::DeclaredInput;

/// A model, and all that the user says of how to compile it: the lasting part of a saved program.
struct Source {
  enum class Format { Onnx, TensorFlow };

  /// An ONNX model, a TensorFlow graph or a saved program, told by its contents. The last comes with its
  /// options, which may still be changed. What is none of them is an InputError, here or on import.
  static Source from_file(const std::string& path, std::optional<Format> format = std::nullopt);
  /// The same from a copy of `bytes`. External weights are looked for in `folder`, if there is one.
  static Source from_bytes(std::string_view bytes, const std::string& folder = {},
                           std::optional<Format> format = std::nullopt);

  /// With their open dimensions settled by `settled`. These two import no node.
  std::vector<Declared> inputs(const onnx::ImportOptions& settled = {}) const;
  /// Names and element types alone.
  std::vector<Declared> outputs() const;
  Graph graph(const onnx::ImportOptions& settled) const;

  ModelFiles files;
  Format format = Format::Onnx;
  tf::GraphOptions tf = {};
  onnx::ImportOptions import = {};
  CompileOptions compile = {};
  /// The items in a run, for reporting a rate.
  std::optional<int64_t> batch = std::nullopt;
  /// The caller's own, which Ferrule only keeps.
  std::string note = {};
  /// What a saved program holds besides. Null for any other file.
  std::shared_ptr<const SavedCache> cache = nullptr;
};

/// For `LowPrecision::group_size`. Any but a power of two from 16 to 128 is an InputError.
int64_t checked_group_size(int64_t size);

}  // namespace ferrule
