#include "import/onnx/inputs.hpp"

#include <algorithm>
#include <set>

#include "import/onnx/blame.hpp"
#include "import/onnx/collections.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// Some converters write one placeholder for all open dimensions, equal or not.
bool has_name(const DimensionProto& dimension) {
  constexpr std::string_view placeholders[] = {"", "?", "-1", "None"};
  return std::ranges::count(placeholders, dimension.name) == 0;
}

/// An unnamed dimension is called after its input and axis.
std::string dimension_name(const ValueInfoProto& input, size_t axis) {
  const DimensionProto& dimension = (*input.shape)[axis];
  return has_name(dimension) ? std::string(dimension.name) : format("{}_dim{}", input.name, axis);
}

void expect_known(std::string_view what, const auto& given, const std::set<std::string>& known) {
  for (const auto& [name, value] : given) {
    if (known.contains(name)) continue;
    fail("there is no {} {}; the model has {}", what, quote(name),
         known.empty() ? "none" : join(known, ", ", quote));
  }
}

/// The sizes of the open dimensions that the options settle. A whole shape says them for other inputs too.
std::map<std::string, Dim> settled_dimensions(const std::vector<ValueInfoProto>& inputs,
                                              const ImportOptions& options) {
  std::map<std::string, Dim> settled = options.dim_params;
  std::set<std::string> input_names, dimension_names;
  for (const ValueInfoProto& input : inputs) {
    if (!input_names.emplace(input.name).second) fail("two inputs are named {}", quote(input.name));
    if (!input.shape) continue;
    const auto given = options.input_shapes.find(std::string(input.name));
    const bool is_given = given != options.input_shapes.end();
    if (is_given && given->second.size() != input.shape->size()) {
      fail("input {} has {} axes but was given the shape {}", quote(input.name), input.shape->size(),
           to_string(given->second));
    }
    for (size_t axis = 0; axis < input.shape->size(); ++axis) {
      if ((*input.shape)[axis].size >= 0) continue;
      dimension_names.insert(dimension_name(input, axis));
      if (is_given) settled.emplace(dimension_name(input, axis), given->second[axis]);
    }
  }
  expect_known("input", options.input_shapes, input_names);
  expect_known("input", options.input_values, input_names);
  expect_known("open dimension", options.dim_params, dimension_names);
  return settled;
}

Dims shape_of(const ValueInfoProto& input, const std::map<std::string, Dim>& settled,
              const ImportOptions& options) {
  const std::string name(input.name);
  if (options.input_shapes.contains(name)) return options.input_shapes.at(name);
  if (!input.shape) {
    if (options.input_values.contains(name)) return to_dims(options.input_values.at(name).shape());
    fail<Undecided>("the model does not say how many axes it has; give its whole shape");
  }
  const Interval range = options.open_dims;
  Dims shape;
  for (const DimensionProto& dimension : *input.shape) {
    const std::string symbol = dimension_name(input, shape.size());
    shape.push_back(dimension.size >= 0        ? dimension.size
                    : settled.contains(symbol) ? settled.at(symbol)
                    : range.min == range.max   ? range.min
                                               : Dim::symbol(symbol, range));
  }
  return shape;
}

/// The inputs with each sequence and optional as its tensors.
class TensorInputs {
 public:
  explicit TensorInputs(const GraphProto& graph) {
    constexpr int64_t int64_code = 7, bool_code = 9;
    using Shape = std::vector<DimensionProto>;
    for (const ValueInfoProto& input : without_initializers(graph)) {
      const Form form = blaming("input " + quote(input.name), [&] { return declared_form(input); });
      if (form.is_tensor()) {
        all.push_back(input);
        continue;
      }
      const std::vector<std::string> names = part_names(input.name, form);
      all.push_back({input.name, input.element_type, Shape{{.name = keep(names[0] + ".size")}}});
      all.push_back(
          {keep(names[1]), int64_code, Shape{{.name = keep(names[0] + ".length")}, {max_packed_rank}}});
      if (form.is_optional) all.push_back({keep(names[2]), bool_code, Shape()});
    }
  }

  std::vector<ValueInfoProto> all;

 private:
  std::string_view keep(std::string name) { return names_.emplace_back(std::move(name)); }

  std::deque<std::string> names_;
};

}  // namespace

std::vector<ValueInfoProto> without_initializers(const GraphProto& graph) {
  std::set<std::string_view> constants;
  for (const InitializerProto& initializer : graph.initializers) constants.insert(initializer.name);
  std::vector<ValueInfoProto> inputs = graph.inputs;
  std::erase_if(inputs, [&](const ValueInfoProto& input) { return constants.contains(input.name); });
  return inputs;
}

std::vector<std::pair<std::string, Type>> settle_inputs(const GraphProto& graph,
                                                        const ImportOptions& options) {
  const TensorInputs tensors(graph);
  const std::vector<ValueInfoProto>& inputs = tensors.all;
  const std::map<std::string, Dim> settled = settled_dimensions(inputs, options);
  std::vector<std::pair<std::string, Type>> types;
  for (const ValueInfoProto& input : inputs) {
    blaming("input " + quote(input.name), [&] {
      const Type type{element_type(*input.element_type), shape_of(input, settled, options)};
      if (is_static(type.shape)) element_count(evaluate(type.shape));
      types.emplace_back(input.name, type);
    });
  }
  return types;
}

std::vector<DeclaredInput> declared_inputs(const GraphProto& graph, ImportOptions options) {
  std::set<std::string> rankless;
  for (const ValueInfoProto& input : without_initializers(graph)) {
    const std::string name(input.name);
    if (input.shape || input.is_sequence || input.is_optional || options.input_values.contains(name))
      continue;
    if (options.input_shapes.emplace(name, Dims()).second) rankless.insert(name);
  }
  std::vector<DeclaredInput> inputs;
  for (const auto& [name, type] : settle_inputs(graph, options))
    inputs.push_back({name, type, !rankless.contains(name)});
  return inputs;
}

std::vector<DeclaredInput> declared_outputs(const GraphProto& graph) {
  std::vector<DeclaredInput> outputs;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (i >= graph.output_types.size() || graph.output_types[i].element_type.value_or(0) == 0) {
      outputs.push_back({.name = std::string(graph.outputs[i]), .has_rank = false, .has_dtype = false});
      continue;
    }
    const Form form = declared_form(graph.output_types[i]);
    const DType dtypes[] = {form.dtype, DType::I64, DType::Bool};
    const std::vector<std::string> names = part_names(graph.outputs[i], form);
    for (size_t part = 0; part < names.size(); ++part)
      outputs.push_back({names[part], {dtypes[part]}, false});
  }
  return outputs;
}

}  // namespace ferrule::onnx
