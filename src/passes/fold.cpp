// Constant folding. A large result is only a recipe, carried out when the weight is loaded. No fold makes a
// model larger by more than a table, none holds a weight twice, and none dequantises one.
#include <algorithm>
#include <unordered_map>

#include "base/hash.hpp"
#include "base/named_recipe.hpp"
#include "ops/custom.hpp"
#include "ops/evaluate.hpp"
#include "ops/random.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"
#include "passes/quantized.hpp"

namespace ferrule {

/// A constant, and the shape to which it is broadcast while the recipe runs.
struct FoldOperand {
  Blob blob;
  Shape shape;

  Tensor load() const {
    return shape == blob.shape() ? blob.load() : evaluate(Broadcast{to_dims(shape)}, {blob.load()}).front();
  }
};

namespace {

using Operand = FoldOperand;

bool has_static_attributes(const Node& node) {
  if (const auto* size = node.op().as<DimValue>()) return size->value.is_constant();
  if (const auto* slice = node.op().as<Slice>()) return is_static(slice->starts);
  if (const auto* pad = node.op().as<Pad>()) return is_static(pad->before);
  return true;
}

/// Whether the node is a view of a weight that stays in the graph anyway. Its reader can use strides.
bool views_shared_weight(const Node& node) {
  if (!is_view(node) || is_private_constant(node.input(0))) return false;
  // Slices that share a weight out among them leave nothing of it.
  Dim taken = 0;
  for (const Node* user : node.input(0).users()) {
    if (!user->is<Slice>()) return true;
    taken += user->output().type().size();
  }
  return node.input(0).is_graph_output() || !known_le(taken, node.input(0).type().size());
}

/// Whether the node would store quantised weights in more bytes than the model does.
bool expands_quantized_weights(const Node& node, const std::vector<Operand>& operands) {
  const auto is_quantized = [](const Operand& operand) {
    const DType dtype = operand.blob.dtype();
    return !operand.blob.is_small() &&
           (is_storage_type(dtype) || (is_integer(dtype) && bit_width(dtype) <= 16));
  };
  int64_t stored = 0;
  for (const Operand& operand : operands) stored += byte_size(operand.blob.dtype(), operand.blob.size());
  const Type& result = node.output().type();
  return !node.is<Pad>() && std::ranges::any_of(operands, is_quantized) &&
         byte_size(result.dtype, result.size().value()) > stored;
}

bool is_worth_folding(const Node& node, const std::vector<Operand>& operands) {
  int64_t stored = 0;
  int64_t largest_broadcast = 0;
  for (const Operand& operand : operands) {
    stored += operand.blob.size();
    if (operand.shape == operand.blob.shape()) continue;
    largest_broadcast = std::max(largest_broadcast, element_count(operand.shape));
  }
  const int64_t size = node.output().type().size().value();
  if (size <= Blob::small_size) return largest_broadcast <= table_size;
  if (node.is<Iota>() || views_shared_weight(node) || expands_quantized_weights(node, operands)) return false;
  if (largest_broadcast > stored && !node.is<Elementwise>()) return false;
  // A weight padded for alignment grows a little, and would otherwise be padded in every run.
  return size <= std::max(node.is<Pad>() ? 16 * stored : stored, table_size);
}

}  // namespace

/// Remembers its folds, so that equal ones give one blob even when they are found at different times.
class Folder {
 public:
  std::optional<Value> operator()(Builder& b, const Node& node) {
    if (node.is<Constant>() || node.is<Parameter>() || node.is<Broadcast>() || node.is<Random>() ||
        node.is<Custom>() || is_quantized_weight(node))
      return std::nullopt;
    const auto is_fixed = [](Value x) { return constant_of(unbroadcast(x)) && is_static(x.shape()); };
    if (!std::ranges::all_of(node.inputs(), is_fixed)) return std::nullopt;
    if (!is_static(node.output().shape()) || !has_static_attributes(node)) return std::nullopt;

    std::vector<Operand> operands;
    for (const Value x : node.inputs())
      operands.push_back({*constant_of(unbroadcast(x)), evaluate(x.shape())});
    if (!is_worth_folding(node, operands) || is_too_deep(node, operands)) return std::nullopt;
    try {
      return b.constant(folded(node, operands));
    } catch (const RunError&) {
      return std::nullopt;  // The run reports it, with the node's name.
    }
  }

 private:
  struct Fold {
    Blob result;
    /// A large blob's key is its identity, which must not pass to another.
    std::vector<Operand> operands;
  };

  /// The elements that a load of the result computes. An operand that is read twice is computed twice.
  int64_t work_of(const Node& node, const std::vector<Operand>& operands) const {
    int64_t work = node.output().type().size().value();
    for (const Operand& operand : operands) {
      if (const auto known = work_.find(operand.blob.key()); known != work_.end()) work += known->second;
    }
    return work;
  }

  /// Recipes call those of their operands, so unbounded they would take exponential time, and the whole
  /// stack.
  bool is_too_deep(const Node& node, const std::vector<Operand>& operands) const {
    constexpr int64_t most_passes = 64;
    int64_t largest = std::max<int64_t>(node.output().type().size().value(), 1);
    for (const Operand& operand : operands) largest = std::max(largest, operand.blob.size());
    return work_of(node, operands) / most_passes > largest;
  }

  Blob folded(const Node& node, const std::vector<Operand>& operands) {
    std::string key = node.op().key();
    for (const Operand& operand : operands)
      key += format("|{}{}", operand.blob.key(), to_string(operand.shape));
    if (const auto known = folds_.find(key); known != folds_.end()) return known->second.result;
    std::function<Tensor()> recipe = [op = node.op(), operands] {
      Tensors inputs;
      for (const Operand& operand : operands) inputs.push_back(operand.load());
      return evaluate(op, inputs).front();
    };
    // A body is known only by its address.
    if (!node.op().is_control()) recipe = NamedRecipe{digest(key), std::move(recipe)};
    Blob result(node.output().dtype(), evaluate(node.output().shape()), std::move(recipe));
    if (!result.is_small()) work_.emplace(result.key(), work_of(node, operands));
    folds_.emplace(std::move(key), Fold{result, operands});
    return result;
  }

  std::unordered_map<std::string, Fold> folds_;
  /// By the key of each large result.
  std::unordered_map<std::string, int64_t> work_;
};

std::shared_ptr<Folder> make_folder() { return std::make_shared<Folder>(); }

Rules folding_rules(std::shared_ptr<Folder> folder) {
  const auto fold = [folder = std::move(folder)](Builder& b, const Node& node) { return (*folder)(b, node); };
  return {{"fold_constants", {}, Accuracy::Rounding, fold}};
}

}  // namespace ferrule
