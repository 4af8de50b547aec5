// Operators that users register.
#pragma once

#include "ir/op.hpp"

namespace ferrule {

/// A node of a model, as its operator sees it.
struct CustomNode {
  struct Attribute {
    std::string name;
    /// Numbers, or else `strings` in the shape of this.
    Tensor value;
    std::optional<std::vector<std::string>> strings = std::nullopt;
  };
  std::string name;
  std::vector<Attribute> attributes;
  /// For each of its inputs, whether it is given. Only those are operands.
  std::vector<bool> has_input;
  size_t output_count = 0;
};

/// Its functions may be called from several threads at once.
class CustomOperator {
 public:
  struct Abilities {
    bool on_host = false, on_gpu = false;
    /// Its work on a GPU may be recorded and replayed.
    bool is_recordable = false;
  };

  virtual ~CustomOperator() = default;
  virtual Abilities abilities() const = 0;
  /// One type for each output. Sizes may be open.
  virtual Types infer(const CustomNode& node, const Types& inputs) const = 0;
  virtual void run_on_host(const CustomNode& node, const Tensors& inputs, const Tensors& outputs) const = 0;
  /// The tensors' elements are on the GPU.
  virtual void run_on_gpu(const CustomNode& node, const Tensors& inputs, const Tensors& outputs,
                          void* stream) const = 0;
};

/// Replaces any earlier one, and null removes it. Returns whether there was one. The standard domain is "".
bool register_operator(const std::string& domain, const std::string& name,
                       std::shared_ptr<const CustomOperator> definition);
/// Null if there is none.
std::shared_ptr<const CustomOperator> find_operator(std::string_view domain, std::string_view name);

/// Only a target can run it, so it is never folded. It has no text form that could be read back.
struct Custom {
  static const OpKind kind;
  std::shared_ptr<const CustomOperator> definition;
  std::shared_ptr<const CustomNode> node;
  Types results;

  void fields(Fields& f) {
    auto identity = static_cast<int64_t>(reinterpret_cast<intptr_t>(node.get()));
    f("node", identity), f.types("results", results);
  }
};

}  // namespace ferrule
