// The graphs of one model: the general one, and those that are imported knowing more of the inputs.
//
// A search starts at the general variant. Whatever stops a variant says what else to pin, and that names the
// next one, so equal inputs always take the same path.
#pragma once

#include <list>

#include "api/model.hpp"
#include "sym/undecided.hpp"

namespace ferrule {

/// What a variant knows that the source does not.
struct Pins {
  /// Of the inputs that the model gives none.
  std::map<std::string, int> ranks;
  Bindings open_sizes;
  /// Those that the model computes as it runs.
  Bindings computed_sizes;
  std::map<std::string, Tensor> values;

  /// Equal for equal pins, and empty for none.
  std::string key() const;
};

struct Variant {
  /// Either of these.
  std::optional<Graph> graph;
  std::optional<Undecided> obstacle;
  /// The inputs' types alone.
  Signature takes;

  // For whoever compiles it.
  std::mutex mutex;
  std::shared_ptr<const Program> program;
};

class Variants {
 public:
  static constexpr size_t most_kept = 32;

  /// `source` must outlive this.
  explicit Variants(const Source& source);

  const std::vector<Declared>& inputs() const { return inputs_; }
  Variant& general() const { return *general_; }

  /// Calls `use` with each variant that suits the inputs as far as is known, until it throws no FailedGuard.
  void search(const Tensors& inputs, const Model::ReadInput& read, const std::function<void(Variant&)>& use);

 private:
  class Search;
  std::shared_ptr<Variant> import_with(const Pins& pins) const;
  std::shared_ptr<Variant> find_or_import(const Pins& pins);

  const Source& source_;
  std::vector<Declared> inputs_;
  std::shared_ptr<Variant> general_;
  std::mutex mutex_;
  /// By the key of their pins, the latest first.
  std::list<std::pair<std::string, std::shared_ptr<Variant>>> kept_;
};

}  // namespace ferrule
