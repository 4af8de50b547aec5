// Stores f32 values in a 16-bit type. Some must stay wide: a constant that the narrow type cannot hold (the
// fill of a mask, an epsilon), a position or count cast to float, a quantiser's scale, and whatever is
// computed from those until a contraction or a composite absorbs it. Casts are made where a value is read, so
// none come in pairs.
//
// Two kinds of node compute in f32 and leave their readers free: those that the calibration names, and those
// that scale the sums of an 8-bit contraction or carry them on to the next quantiser.
#include "passes/narrow.hpp"

#include <algorithm>
#include <cmath>

#include "ops/cached_attention.hpp"
#include "ops/custom.hpp"
#include "ops/quantization.hpp"
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// Whether only contractions and lookups read the value.
bool is_weight(Value value) {
  return std::ranges::all_of(value.users(), [](const Node* user) {
    return is_contraction(*user) || user->is<Gather>() || (is_view(*user) && is_weight(user->output()));
  });
}

bool takes_scale(const Node& node) { return node.is<Quantize>() || node.is<Dequantize>(); }

/// Whether the value is the scale of a quantiser.
bool is_scale(Value value) {
  return std::ranges::any_of(value.users(), [&](const Node* user) {
    return takes_scale(*user) ? user->input(1) == value : is_view(*user) && is_scale(user->output());
  });
}

/// Whether an element of a constant would overflow, or all would lose their precision. Large weights are
/// not looked at.
bool needs_range(Value constant, DType narrow) {
  const Blob& blob = *constant_of(constant);
  if (!blob.is_small() && is_weight(constant)) return false;
  const Tensor tensor = blob.load();
  float largest = 0;
  for (const float number : std::span(tensor.data<float>(), tensor.size())) {
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }
  const double smallest_normal = narrow == DType::F16 ? 0x1p-14 : 0x1p-126;
  return largest > largest_finite(narrow) || (largest > 0 && largest < smallest_normal);
}

/// A contraction of integers or 8-bit floats, whose sums are far larger than the values that they stand for.
bool sums_quantized(const Node& node) {
  return is_contraction(node) &&
         (is_integer(node.input(0).dtype()) || is_storage_type(node.input(0).dtype()));
}

bool is_pointwise(const Node& node) { return node.is<Elementwise>() || node.is<Cast>() || is_view(node); }

/// By node: whether pointwise work alone takes its result to a quantiser.
std::vector<bool> nodes_feeding_quantizers(const Graph& graph) {
  std::vector<bool> feeds(graph.node_limit());
  std::vector<const Node*> nodes = graph.sorted();
  std::ranges::reverse(nodes);
  for (const Node* node : nodes) {
    if (!node->is<Quantize>() && !(feeds[node->id()] && is_pointwise(*node))) continue;
    for (const Value x : node->inputs()) feeds[x.node().id()] = true;
  }
  return feeds;
}

class Narrower {
 public:
  enum class Form { Usual, NarrowIo, EveryRounding };

  Narrower(const Graph& source, DType narrow, Form form, const std::set<std::string>& wide)
      : graph_(with_guards_of(source)),
        b_(graph_),
        narrow_(narrow),
        form_(form),
        wide_(wide),
        feeds_quantizer_(nodes_feeding_quantizers(source)),
        made_(source) {
    const auto port_type = [&](Value value) {
      return form == Form::NarrowIo && value.dtype() == DType::F32 ? narrow : value.dtype();
    };
    for (const auto& [name, value] : source.inputs()) {
      made_[value].stored = graph_.add_input(name, {port_type(value), value.shape()});
    }
    for (const Node* node : source.sorted()) {
      b_.set_node_name(node->name());
      if (node->is<Cast>()) {
        convert_cast(*node);
      } else if (node->op().is_control() || node->is<Custom>()) {
        keep_types(*node);
      } else if (!node->is<Parameter>()) {
        convert(*node);
      }
    }
    for (const auto& [name, value] : source.outputs()) {
      b_.set_node_name(value.node().name());
      graph_.add_output(name, read(value, port_type(value)));
    }
  }

  Graph take() { return std::move(graph_); }
  const std::vector<Rounding>& roundings() const { return roundings_; }

 private:
  /// How far a value has come from a quantised contraction.
  enum class Sum { None, Scaled, Raw };

  struct Made {
    /// In whichever type it came: inputs and constants are f32 until they are read.
    Value stored;
    bool must_stay_wide = false;
    Sum sum = Sum::None;
  };

  bool is_named_wide(const Node& node) const {
    const auto is_named = [&](const std::string& name) { return wide_.contains(name); };
    return !wide_.empty() && std::ranges::any_of(names_in_model(node), is_named);
  }

  /// A scale or a bias: a constant, or one number for many elements.
  bool has_coefficient(const Node& node) {
    return std::ranges::any_of(node.inputs(), [&](Value x) {
      const bool is_repeated = constant_of(viewed(x)) || x.producer<Broadcast>();
      return x.dtype() == DType::F32 && made_[x].sum == Sum::None && is_repeated;
    });
  }

  bool scales(const Node& node) {
    const bool is_product = applied(node.output(), Fn::Mul) || applied(node.output(), Fn::Div);
    return node.is<Dequantize>() || (is_product && has_coefficient(node));
  }

  Sum sum_after(const Node& node) {
    if (sums_quantized(node)) return Sum::Raw;
    Sum sum = Sum::None;
    for (const Value x : node.inputs()) sum = std::max(sum, made_[x].sum);
    if (sum == Sum::None) return sum;
    if (scales(node)) return Sum::Scaled;
    const bool adds_bias = applied(node.output(), Fn::Add) && has_coefficient(node);
    const bool goes_on = sum == Sum::Raw || is_view(node) || adds_bias || feeds_quantizer_[node.id()];
    return goes_on && is_pointwise(node) ? sum : Sum::None;
  }

  /// `value`, as `dtype` if it was f32. The cast goes beneath any views, which the reader then absorbs.
  Value read(Value value, DType dtype) {
    const Value stored = made_[value].stored;
    if (value.dtype() != DType::F32 || stored.dtype() == dtype) return stored;
    const Node& node = value.node();
    const bool widens_part = node.is<Slice>() && dtype == DType::F32;
    if (!is_view(node) || widens_part) return b_.cast(stored, dtype);
    return graph_.add(node.op(), {read(node.input(0), dtype)}, node.name()).output();
  }

  /// A body is narrowed when it is compiled, and its inputs and outputs stay as they are. So do a custom
  /// operator's.
  void keep_types(const Node& node) {
    Values operands;
    for (const Value x : node.inputs()) operands.push_back(read(x, DType::F32));
    const Node& kept = graph_.add(node.op(), operands, node.name());
    for (const Value result : node.outputs()) made_[result].stored = kept.output(result.index());
  }

  void convert_cast(const Node& node) {
    const Made x = made_[node.input(0)];
    const DType from = node.input(0).dtype();
    Made& result = made_[node.output()];
    if (node.output().dtype() != DType::F32) {
      // Even if the operand now has that type: the model asked for this rounding.
      result.stored = b_.make(node.op(), {x.stored});
    } else if (is_narrow_float(from) && !is_storage_type(from)) {
      result = x;
    } else {
      result.must_stay_wide =
          is_float(from) && !is_storage_type(from) ? x.must_stay_wide : !is_lossless(from, narrow_);
      const bool is_wide = result.must_stay_wide || is_named_wide(node);
      result.stored = b_.cast(x.stored, is_wide ? DType::F32 : narrow_);
      if (!is_wide) roundings_.push_back({&node, node.outputs()});
    }
    result.sum = sum_after(node);
  }

  void convert(const Node& node) {
    const bool is_fed_wide =
        std::ranges::any_of(node.inputs(), [&](Value x) { return made_[x].must_stay_wide; });
    const bool needs_wide =
        takes_scale(node) || node.is<Bitcast>() || (node.is<Elementwise>() && is_scale(node.output()));
    const Sum sum = sum_after(node);
    // A sum is too large for the narrow type and its scale too small, but their product is neither.
    const bool is_rescaled = sum == Sum::Scaled && scales(node);
    const bool ends_wide =
        is_rescaled || is_contraction(node) || node.is<Attention>() || node.is<CachedAttention>();
    const bool spreads_wide = sum == Sum::Raw || ((is_fed_wide || needs_wide) && !ends_wide);
    const bool is_narrow = !spreads_wide && sum == Sum::None && !is_named_wide(node);
    Values operands, rounded;
    for (const Value x : node.inputs()) {
      const bool is_bias = node.is<Attention>() && operands.size() == 3;
      const bool is_table =
          node.is<CachedAttention>() && operands.size() >= CachedAttention::first_wide_operand;
      const bool is_wide = is_bias ? needs_wide_bias(x, operands.front()) : is_table || !is_narrow;
      operands.push_back(is_view(node) ? made_[x].stored : read(x, is_wide ? DType::F32 : narrow_));
      if (operands.back().dtype() != x.dtype()) rounded.push_back(x);
    }
    const Node& converted = graph_.add(node.op(), operands, node.name());
    for (const Value result : node.outputs()) {
      const bool must_stay_wide =
          result.dtype() == DType::F32 &&
          (node.is<Constant>() ? needs_range(result, narrow_) : spreads_wide && !node.op().is_composite());
      made_[result] = {converted.output(result.index()), must_stay_wide, sum};
      Value& stored = made_[result].stored;
      if (stored.dtype() == result.dtype()) continue;
      rounded.push_back(result);
      if (form_ == Form::EveryRounding && !is_view(node)) stored = b_.make(Cast{narrow_}, {stored});
    }
    if (!rounded.empty() && !is_view(node)) roundings_.push_back({&node, rounded});
  }

  /// Attention takes a bias of f32 or of its own type. A mask that is an input may hold anything.
  bool needs_wide_bias(Value bias, Value queries) {
    const bool is_wide_input = viewed(bias).producer<Parameter>() && made_[bias].stored.dtype() == DType::F32;
    return made_[bias].must_stay_wide || is_wide_input || queries.dtype() != narrow_;
  }

  Graph graph_;
  Builder b_;
  DType narrow_;
  Form form_;
  const std::set<std::string>& wide_;
  std::vector<bool> feeds_quantizer_;
  ValueMap<Made> made_;
  std::vector<Rounding> roundings_;
};

}  // namespace

std::vector<Rounding> roundings_in(const Graph& graph, DType narrow) {
  return Narrower(graph, narrow, Narrower::Form::Usual, {}).roundings();
}

Graph with_every_rounding(const Graph& graph, DType narrow, const std::set<std::string>& wide) {
  return Narrower(graph, narrow, Narrower::Form::EveryRounding, wide).take();
}

std::vector<std::string> names_in_model(const Node& node) {
  constexpr std::string_view joint = " + ";
  std::vector<std::string> names;
  std::string_view rest = node.name();
  for (size_t end; (end = rest.find(joint)) != rest.npos; rest.remove_prefix(end + joint.size()))
    names.emplace_back(rest.substr(0, end));
  names.emplace_back(rest);
  return names;
}

void narrow_floats(Rewriter& rewriter) {
  const PassOptions& options = rewriter.options();
  if (!options.precision) return;
  if (!is_narrow_float(*options.precision))
    fail("the precision must be f16 or bf16, not {}", name_of(*options.precision));
  const auto form = options.narrow_io ? Narrower::Form::NarrowIo : Narrower::Form::Usual;
  rewriter.graph() = Narrower(rewriter.graph(), *options.precision, form, options.calibration.wide).take();
  rewriter.run();
}

}  // namespace ferrule
