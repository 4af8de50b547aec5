#pragma once

#include <map>
#include <set>

#include "import/model_files.hpp"
#include "ir/graph.hpp"

namespace ferrule::onnx {

/// How open dimensions are settled, in order of precedence; a positive size in the file comes after the
/// second.
struct ImportOptions {
  /// Whole shapes by input name. An unknown name or a wrong rank is an InputError.
  std::map<std::string, Dims> input_shapes;
  /// By the file's name for a dimension. An unknown name is an InputError.
  std::map<std::string, Dim> dim_params;
  /// The range of every other open dimension. One value makes it static.
  Interval open_dims = {.min = 0};
  /// Inputs whose values are known, by name. One that decides a shape or a branch is compiled in: it stays an
  /// input, and a run with another value is refused.
  std::map<std::string, Tensor> input_values;
  /// What to assume of sizes that the model computes as it runs, by their names. Guards check it.
  Bindings computed_sizes;
};

struct DeclaredInput {
  std::string name;
  Type type;
  /// If not, the type has no axes, and importing needs the input's whole shape.
  bool has_rank = true;
  /// A file need not say the element type of an output.
  bool has_dtype = true;
};

/// The inputs as the file declares them and the options settle them, with open dimensions as symbols. These
/// two import no node.
std::vector<DeclaredInput> read_inputs(const ModelFiles& files, const ImportOptions& options = {});
/// Without ranks, since exporters often state them wrongly.
std::vector<DeclaredInput> read_outputs(const ModelFiles& files);

/// Weights stay in the files. All that is wrong with a model is an InputError that starts with its name;
/// unsupported operators are listed all at once. It is an Undecided if other options may mend it.
Graph import_model(const ModelFiles& files, const ImportOptions& options = {});

/// Every weights file that the model names.
std::set<std::string> weight_files(const ModelFiles& files);

/// A serialised TensorProto, as in ONNX's test data, and its name.
std::pair<std::string, Tensor> read_tensor(const std::string& path);

enum class Side { Inputs, Outputs };

/// ONNX's test data: a file for each of the model's inputs or outputs, matched by name if the names agree and
/// else by order. A sequence or an optional gives the several tensors that stand for it.
Tensors read_test_data(const ModelFiles& model, Side side, const std::vector<std::string>& files);

/// Sorted.
std::vector<std::string> supported_operators();

}  // namespace ferrule::onnx
