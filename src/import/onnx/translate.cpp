#include "import/onnx/translate.hpp"

#include <unordered_map>

#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/settings.hpp"
#include "import/onnx/blame.hpp"
#include "import/onnx/collections.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/node_order.hpp"
#include "import/onnx/operators/custom.hpp"
#include "import/onnx/sparse_tensor.hpp"

namespace ferrule::onnx {
namespace {

/// The node's name, or else its first output's.
std::string_view display_name(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

/// The names visible in one graph or function body.
struct Scope {
  /// What its nodes are added to. The values may belong to a draft around that.
  Draft& draft;
  /// A subgraph sees the graph around it; a function does not.
  const Scope* outer = nullptr;
  /// The innermost function call, whose attributes the nodes may refer to.
  const Call* caller = nullptr;
  int64_t opset = 0;
  int depth = 0;
  /// Starts the name of each node.
  std::string prefix;
  std::unordered_map<std::string_view, Value> values;

  Value find(std::string_view name) const {
    if (const auto found = values.find(name); found != values.end()) return draft.use(found->second);
    if (!outer) fail("nothing computes {}; the model is invalid, so export it again", quote(name));
    return draft.use(outer->find(name));
  }
};

int64_t standard_opset(const Opsets& opsets, int64_t absent) {
  return opsets.contains("") ? opsets.at("") : absent;
}

class Translator {
 public:
  Translator(const ModelProto& model, TensorReader& tensors, Importer (*dialect)(const NodeProto&),
             const Bindings& computed_sizes)
      : model_(model), tensors_(tensors), dialect_(dialect), symbols_(computed_sizes) {}

  Graph run(const ImportOptions& options) {
    Scope scope{.draft = main_, .opset = standard_opset(model_.opsets, 0)};
    add_inputs(scope, options);
    const Values outputs = import_graph(model_.graph, scope);
    if (outputs.empty()) fail("the model has no outputs; export it again");
    for (size_t i = 0; i < outputs.size(); ++i) add_output(i, outputs[i]);
    main_.graph.remove_dead();
    return std::move(main_.graph);
  }

 private:
  void add_inputs(Scope& scope, const ImportOptions& options) {
    Values tensors;
    for (const auto& [name, type] : settle_inputs(model_.graph, options)) {
      symbols_.reserve(type.shape);
      tensors.push_back(main_.graph.add_input(name, type));
      const auto given = options.input_values.find(name);
      if (given != options.input_values.end() && type_of(given->second) == type)
        main_.known.give(tensors.back(), given->second);
    }
    Builder b(main_.graph);
    std::span<const Value> parts = tensors;
    for (const ValueInfoProto& input : without_initializers(model_.graph))
      scope.values[input.name] = from_parts(b, declared_form(input), parts);
  }

  /// Whether it is an optional is for the model's declaration to say.
  void add_output(size_t i, Value value) {
    const std::string_view name = model_.graph.outputs[i];
    const std::vector<ValueInfoProto>& declared = model_.graph.output_types;
    const bool is_declared = i < declared.size() && declared[i].element_type;
    Builder b(main_.graph, std::string(name));
    if (is_declared && !declared[i].is_optional) value = unwrapped(b, main_.known, value);
    Form form = form_of(value);
    form.is_optional |= is_declared && declared[i].is_optional;
    const Values parts = parts_of(b, value, form);
    const std::vector<std::string> names = part_names(name, form);
    for (size_t part = 0; part < parts.size(); ++part) main_.graph.add_output(names[part], parts[part]);
  }

  Values import_graph(const GraphProto& graph, Scope& scope) {
    check_nesting(scope.depth);
    for (const InitializerProto& initializer : graph.initializers) {
      Builder b(scope.draft.graph, std::string(initializer.name));
      scope.values[initializer.name] = blaming("tensor " + quote(initializer.name), [&] {
        return initializer.is_sparse ? b.constant(read_sparse(tensors_, initializer.tensor))
                                     : tensors_.constant(b, initializer.tensor);
      });
    }
    for (const NodeProto* node : in_dependency_order(graph)) {
      checkpoint("importing");
      check_node_count(++node_count_);
      const std::string_view name = display_name(*node);
      Builder b(scope.draft.graph, scope.prefix + std::string(name));
      blaming(format("node {} ({})", quote(name), operator_name(*node)),
              [&] { import_node(b, *node, scope); });
    }
    Values outputs;
    for (std::string_view name : graph.outputs) outputs.push_back(scope.find(name));
    return outputs;
  }

  void import_node(Builder& b, const NodeProto& node, Scope& scope) {
    const Call call = make_call(b, node, scope);
    const FunctionProto* function = model_.callee(node);
    if (!function && scope.opset < 1 && !custom_importer_of(node))
      fail("the model names no opset for the standard operators");
    const Values results =
        function ? inline_function(*function, call, scope, b.node_name()) : dialect_(node)(b, call);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!call.wants_output(i)) continue;
      if (i >= results.size() || !results[i])
        fail("output {} ({}) is not supported", i, quote(node.outputs[i]));
      const Type& type = results[i].type();
      check_rank(type.shape.size());
      if (is_static(type.shape)) element_count(evaluate(type.shape));
      scope.values[node.outputs[i]] = scope.draft.known.simplified(b, with_assumed_sizes(b, results[i]));
      if (traces_) {
        write_log(LogLevel::Info, format("{} {}: {} is {}", operator_name(node), quote(b.node_name()),
                                         quote(node.outputs[i]), to_string(type)));
      }
    }
  }

  /// For the sizes that a branch or a loop defines. Those that the host reads are assumed as they are read.
  Value with_assumed_sizes(Builder& b, Value value) const {
    const Dims shape = symbols_.as_assumed(b, value.shape());
    return shape == value.shape() || is_collection(value) ? value : b.reshape(value, shape);
  }

  Call make_call(Builder& b, const NodeProto& node, const Scope& scope) {
    Call call{.node = node,
              .opset = scope.opset,
              .known = scope.draft.known,
              .tensors = tensors_,
              .builder = b,
              .draft = scope.draft};
    for (std::string_view name : node.inputs)
      call.operands.push_back(name.empty() ? Value() : scope.find(name));
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) {
        call.attributes[attribute.name] = &attribute;
      } else if (scope.caller && scope.caller->has(attribute.reference)) {
        call.attributes[attribute.name] = &scope.caller->attribute(attribute.reference);
      }
    }
    call.import_graph = [this, &scope](const GraphProto& graph, Draft& into, const Values& arguments) {
      if (arguments.size() != graph.inputs.size())
        fail("a subgraph has {} inputs but must have {}", graph.inputs.size(), arguments.size());
      Scope inner{into, &scope, scope.caller, scope.opset, scope.depth + 1, scope.prefix};
      for (size_t i = 0; i < arguments.size(); ++i) inner.values[graph.inputs[i].name] = arguments[i];
      return import_graph(graph, inner);
    };
    return call;
  }

  Results inline_function(const FunctionProto& function, Call call, const Scope& scope,
                          const std::string& name) {
    const std::vector<ValueInfoProto>& inputs = function.body.inputs;
    if (call.operands.size() > inputs.size()) fail("the function takes only {} inputs", inputs.size());
    call.operands.resize(inputs.size());
    for (const AttributeProto& fallback : function.defaults)
      call.attributes.emplace(fallback.name, &fallback);
    Scope inner{scope.draft,     nullptr,   &call, standard_opset(function.opsets, scope.opset),
                scope.depth + 1, name + "/"};
    for (size_t i = 0; i < inputs.size(); ++i) inner.values[inputs[i].name] = call.operands[i];
    return import_graph(function.body, inner);
  }

  const ModelProto& model_;
  TensorReader& tensors_;
  Importer (*dialect_)(const NodeProto&);
  Symbols symbols_;
  Draft main_{symbols_};
  int64_t node_count_ = 0;
  bool traces_ = is_enabled(Setting::TraceOnnxParser);
};

}  // namespace

Graph translate(const ModelProto& model, TensorReader& tensors, const ImportOptions& options,
                Importer (*dialect)(const NodeProto&)) {
  return Translator(model, tensors, dialect, options.computed_sizes).run(options);
}

}  // namespace ferrule::onnx
