#pragma once

#include "api/source.hpp"

namespace ferrule {

class Variants;

/// A model that runs on any valid inputs. Threads may share it.
///
/// Ordinarily it is one program with open sizes. Where the importer needs an input's value or rank, or
/// assumed something that these inputs break, it compiles a variant that knows just that much more. The
/// latest few variants are kept, and all share one copy of the weights.
///
/// Of the `inputs` below only the types and shapes are looked at, so their data may lie on a device.
class Model {
 public:
  /// The input at this position, on the host. It is called only for a value that a variant is compiled for.
  /// If it is null, the inputs are on the host already.
  using ReadInput = std::function<Tensor(size_t position)>;

  /// Imports, so that what is wrong with the model is said now. Opens no device.
  explicit Model(Source source);
  ~Model();

  /// A saved program with the options that it was saved with, compiled.
  static std::shared_ptr<Model> load(const std::string& path);
  static std::shared_ptr<Model> load_bytes(std::string_view bytes);

  const Source& source() const { return source_; }
  /// With the options applied.
  const std::vector<Declared>& inputs() const { return inputs_; }
  /// The general program's. If there is none they have no rank.
  const std::vector<Declared>& outputs() const { return outputs_; }

  /// The program for ordinary inputs, compiled at the first call. Null if nothing can be compiled until the
  /// inputs are known.
  std::shared_ptr<const Program> general_program() const;

  /// Whether the general program takes all valid inputs, so that nothing below is needed.
  bool is_one_program() const { return is_one_program_; }

  /// Calls `use` with the program for these inputs. A size that the model computes may break an assumption in
  /// the middle of a run. `use` lets that FailedGuard pass, and is then called again with another program.
  void with_program(const Tensors& inputs, const std::function<void(std::shared_ptr<const Program>)>& use,
                    const ReadInput& read = nullptr) const;
  /// The first program that `with_program` would offer.
  std::shared_ptr<const Program> program_for(const Tensors& inputs, const ReadInput& read = nullptr) const;
  /// Like `with_program`, for the graph as it is imported.
  void with_graph(const Tensors& inputs, const std::function<void(const Graph&)>& use,
                  const ReadInput& read = nullptr) const;

  /// The source, with the kernels, solver choices and packed weights of all that has run so far. If nothing
  /// has, the general program is bound first. A failure leaves the old file whole. A note replaces the
  /// source's.
  void save(const std::string& path, const std::optional<std::string>& note = std::nullopt) const;
  std::string save_bytes(const std::optional<std::string>& note = std::nullopt) const;

 private:
  struct Compiler;
  /// The source with a current cache.
  Source to_save(const std::optional<std::string>& note) const;

  Source source_;
  std::unique_ptr<Variants> variants_;
  std::unique_ptr<Compiler> compiler_;
  std::vector<Declared> inputs_, outputs_;
  bool is_one_program_ = false;
};

}  // namespace ferrule
