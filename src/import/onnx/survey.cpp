#include "import/onnx/survey.hpp"

#include <set>

#include "import/onnx/operators/custom.hpp"
#include "import/onnx/operators/vendor/vendor.hpp"

namespace ferrule::onnx {
namespace {

/// Visits the main graph, its subgraphs and, once each, the functions that they call.
class Survey {
 public:
  explicit Survey(const ModelProto& model) : model_(model) { visit(model.graph, 0); }

  const std::set<std::string>& unsupported() const { return unsupported_; }

 private:
  // Each returns the number of nodes, with all calls expanded.

  int64_t visit(const GraphProto& graph, int depth) {
    check_nesting(depth);
    int64_t nodes = 0;
    for (const NodeProto& node : graph.nodes) {
      const FunctionProto* function = model_.callee(node);
      if (!function && !importer_of(node)) unsupported_.insert(operator_name(node));
      nodes += 1 + visit(node.attributes, depth) + (function ? visit(*function, node, depth) : 0);
      check_node_count(nodes);
    }
    return nodes;
  }

  int64_t visit(const std::vector<AttributeProto>& attributes, int depth) {
    int64_t nodes = 0;
    for (const AttributeProto& attribute : attributes) {
      if (attribute.graph) nodes += visit(*attribute.graph, depth + 1);
    }
    return nodes;
  }

  int64_t visit(const FunctionProto& function, const NodeProto& caller, int depth) {
    if (sizes_.contains(&function)) return sizes_.at(&function);
    if (!entered_.insert(&function).second)
      fail("function {} calls itself, which ONNX does not allow", operator_name(caller));
    return sizes_[&function] = visit(function.body, depth + 1) + visit(function.defaults, depth);
  }

  const ModelProto& model_;
  std::set<std::string> unsupported_;
  std::set<const FunctionProto*> entered_;
  std::map<const FunctionProto*, int64_t> sizes_;
};

}  // namespace

std::string operator_name(const NodeProto& node) {
  const std::string name = format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
  const std::string quoted = quote(name);
  return name.empty() || quoted.size() > name.size() + 2 ? quoted : name;
}

Importer importer_of(const NodeProto& node) {
  if (const Importer custom = custom_importer_of(node)) return custom;
  const auto found = all_importers().find(operator_name(node));
  return found != all_importers().end() ? found->second : vendor_importer_of(node);
}

void check_operators(const ModelProto& model) {
  const std::set<std::string> unsupported = Survey(model).unsupported();
  if (unsupported.empty()) return;
  fail("unsupported operator{}: {}; `ferrule onnx --list` shows the supported ones",
       unsupported.size() == 1 ? "" : "s", join(unsupported));
}

}  // namespace ferrule::onnx
