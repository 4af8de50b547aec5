// Makes a calibrated float graph look like one that arrived quantised.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "passes/low_precision.hpp"
#include "passes/passes.hpp"
#include "passes/quantized.hpp"

namespace ferrule {
namespace {

/// By node: whether its results are the same in every run.
std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> is_constant(graph.node_limit());
  for (const Node* node : graph.sorted()) {
    const auto known = [&](Value input) { return is_constant[input.node().id()]; };
    is_constant[node->id()] =
        node->inputs().empty() ? node->is<Constant>() : std::ranges::all_of(node->inputs(), known);
  }
  return is_constant;
}

struct NamedContraction {
  std::string name;
  const Node* node;
};

std::vector<NamedContraction> quantizable_contractions(const Graph& graph) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  std::map<std::string, int> seen;
  std::vector<NamedContraction> found;
  for (const Node* node : graph.sorted()) {
    if (!node->is<MatMul>() && !node->is<Conv>()) continue;
    const Value x = node->input(0), w = node->input(1);
    if (!is_float(x.dtype()) || x.dtype() == DType::F64 || is_storage_type(x.dtype())) continue;
    if (is_constant[x.node().id()] || !is_constant[w.node().id()]) continue;
    const int earlier = seen[node->name()]++;
    found.push_back({earlier == 0 ? node->name() : format("{}#{}", node->name(), earlier + 1), node});
  }
  return found;
}

/// A depthwise convolution waits for memory, not for products. What the model quantised itself stays so.
bool gains_from_rounding(const Node& node) {
  const bool is_depthwise = node.is<Conv>() && node.attrs<Conv>().groups > 1 && node.input(1).dim(-1) == 1;
  const auto is_quantized = [](Value x) { return viewed(x).producer<Dequantize>() != nullptr; };
  return !is_depthwise && std::ranges::none_of(node.inputs(), is_quantized);
}

bool only_reorders(const Node& node) { return node.is<Reshape>() || node.is<Transpose>(); }

/// The convolution of which `x` is only a reordered, scaled and shifted copy, or else null.
const Node* convolution_behind(Value x, const std::vector<bool>& is_constant) {
  while (!x.producer<Conv>()) {
    Values operands = x.node().inputs();
    std::erase_if(operands, [&](Value operand) { return is_constant[operand.node().id()]; });
    const bool is_affine = only_reorders(x.node()) || applied(x, Fn::Add) || applied(x, Fn::Sub) ||
                           applied(x, Fn::Mul) || applied(x, Fn::Div);
    if (!is_affine || operands.size() != 1 || !operands[0].has_one_user()) return nullptr;
    x = operands[0];
  }
  return &x.node();
}

/// Of two convolutions that are added, only the later takes the sum into its epilogue. These are the results
/// of the earlier ones, which are stored.
std::vector<Port> shortcuts(const Graph& graph, const std::vector<NamedContraction>& contractions) {
  const std::vector<bool> is_constant = constant_nodes(graph);
  std::unordered_map<const Node*, std::string> names;
  for (const auto& [name, node] : contractions) {
    if (gains_from_rounding(*node)) names.emplace(node, name);
  }
  std::vector<Port> found;
  std::vector<int> depths(graph.node_limit());
  for (const Node* node : graph.sorted()) {
    int& depth = depths[node->id()];
    for (const Value input : node->inputs()) depth = std::max(depth, depths[input.node().id()]);
    depth += node->is<Conv>() ? 1 : 0;
    if (!node->is<Elementwise>() || !applied(node->output(), Fn::Add)) continue;
    const auto [earlier, later] =
        std::ranges::minmax(node->inputs(), {}, [&](Value x) { return depths[x.node().id()]; });
    const auto name = names.find(convolution_behind(earlier, is_constant));
    if (name != names.end() && earlier.has_one_user() &&
        names.contains(convolution_behind(later, is_constant)))
      found.push_back({name->second + "#result", earlier});
  }
  return found;
}

class Quantizer {
 public:
  Quantizer(const Graph& source, const Calibration& calibration, DType type)
      : graph_(with_guards_of(source)), b_(graph_), type_(type), made_(source), residual_ranges_(source) {
    const std::vector<NamedContraction> contractions = quantizable_contractions(source);
    for (const auto& [name, x] : shortcuts(source, contractions)) {
      if (calibration.ranges.contains(name) && !is_float(type))
        residual_ranges_[x] = calibration.ranges.at(name);
    }
    for (const auto& [name, node] : contractions) {
      const auto range = calibration.ranges.find(name);
      if (range == calibration.ranges.end() || !gains_from_rounding(*node)) continue;
      ranges_.emplace(node, range->second);
      if (!node->is<Conv>() || is_float(type)) continue;
      Value x = node->input(0);
      while (only_reorders(x.node())) x = x.node().input(0);
      residual_ranges_[x] = range->second;
    }
    for (const auto& [name, value] : source.inputs()) made_[value] = graph_.add_input(name, value.type());
    for (const Node* node : source.sorted()) {
      if (!node->is<Parameter>()) copy(*node);
    }
    for (const auto& [name, value] : source.outputs()) graph_.add_output(name, made_[value]);
  }

  Graph take() { return std::move(graph_); }

 private:
  void copy(const Node& node) {
    Values operands;
    for (const Value x : node.inputs()) {
      // A residual sum reads what the convolution beside it does, so that only the codes are stored.
      const auto& range = residual_ranges_[x];
      operands.push_back(range && applied(node.output(), Fn::Add) ? rounded(made_[x], *range) : made_[x]);
    }
    if (const auto range = ranges_.find(&node); range != ranges_.end())
      operands[0] = rounded(operands[0], range->second);
    const Node& copied = graph_.add(node.op(), operands, node.name());
    for (const Value result : node.outputs()) made_[result] = copied.output(result.index());
  }

  Value rounded(Value x, const Calibration::Range& range) {
    const Node& source = x.node();
    if (only_reorders(source))
      return graph_.add(source.op(), {rounded(source.input(0), range)}, source.name()).output();
    b_.set_node_name(source.name());
    const double low = range.low, high = range.high;
    const double step = is_float(type_) ? std::max(-low, high) / largest_finite(type_) : (high - low) / 255;
    const bool is_usable = std::isnormal(static_cast<float>(step));
    const Value scale = b_.scalar(DType::F32, is_usable ? step : 1);
    const double code = is_float(type_) || !is_usable ? 0 : std::round(-low / step);
    const Value zero = code == 0 ? Value() : b_.scalar(DType::U8, code);
    const Value codes = with_scaling(b_, Quantize{is_float(type_) ? type_ : DType::U8}, x, scale, zero);
    return with_scaling(b_, Dequantize{x.dtype()}, codes, scale, zero);
  }

  Graph graph_;
  Builder b_;
  DType type_;
  ValueMap<Value> made_;
  std::unordered_map<const Node*, Calibration::Range> ranges_;
  ValueMap<std::optional<Calibration::Range>> residual_ranges_;
};

}  // namespace

std::vector<Port> quantizable_operands(const Graph& graph) {
  const std::vector<NamedContraction> contractions = quantizable_contractions(graph);
  std::vector<Port> operands = shortcuts(graph, contractions);
  for (const auto& [name, node] : contractions) operands.push_back({name, node->input(0)});
  return operands;
}

void insert_quantizers(Rewriter& rewriter) {
  const PassOptions& options = rewriter.options();
  if (!options.low_precision.contractions || options.calibration.ranges.empty()) return;
  rewriter.graph() =
      Quantizer(rewriter.graph(), options.calibration, *options.low_precision.contractions).take();
}

}  // namespace ferrule
