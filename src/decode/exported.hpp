// The inputs and outputs of a decoder, as Optimum and ONNX Runtime's model builder name them.
#pragma once

#include "import/onnx/onnx.hpp"
#include "ops/builder.hpp"

namespace ferrule::decode {

enum class Role { Tokens, Mask, Positions, CacheBranch, KeptLogits, Past, Extra };

Role role_of(std::string_view name);

/// One file of an exported decoder, for one sequence.
class Exported {
 public:
  explicit Exported(ModelFiles files);

  const std::string& name() const { return files_.name(); }
  /// The inputs that take earlier tokens' keys and values, as they are when there are none.
  std::vector<onnx::DeclaredInput> pasts() const;
  /// The inputs that only the user can give, such as an encoder's states.
  std::vector<onnx::DeclaredInput> extras() const;

  struct Call {
    /// i64[count].
    Value tokens;
    /// How many came before.
    Dim past = 0;
    /// For each past and extra, by name. A past that is left out is empty.
    std::map<std::string, Value> inputs;
  };

  struct Results {
    /// [..., vocabulary], with the last token's last.
    Value logits;
    /// By the name that the past has or would have, less its prefix.
    std::map<std::string, Value> presents;

    /// Null if there is none.
    Value present_for(std::string_view past) const;
  };

  /// Adds the model's nodes to the builder's graph, with a mask that hides nothing, and positions that count
  /// on from the past.
  Results inline_call(Builder& b, const Call& call) const;

 private:
  /// With the batch axis at 1.
  Type for_one_sequence(const onnx::DeclaredInput& input) const;
  Type type_in(const Call& call, const onnx::DeclaredInput& input) const;

  ModelFiles files_;
  std::vector<onnx::DeclaredInput> inputs_;
  Dim batch_;
};

}  // namespace ferrule::decode
