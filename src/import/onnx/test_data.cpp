// The field numbers are those of onnx-data.proto, in which SequenceProto and OptionalProto agree.
#include <algorithm>

#include "import/onnx/blame.hpp"
#include "import/onnx/collections.hpp"
#include "import/onnx/inputs.hpp"
#include "import/onnx/tensor_reader.hpp"
#include "import/onnx/wire.hpp"

namespace ferrule::onnx {
namespace {

constexpr uint32_t name_field = 1, tensors_field = 3, sequence_field = 5;

/// As collections.hpp lays them out.
Tensors pack(const Tensors& tensors, DType dtype) {
  int64_t total = 0;
  Ints rows;
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() != dtype) fail("it holds {} but the model says {}", describe(tensor), name_of(dtype));
    if (tensor.rank() > max_packed_rank)
      fail("it holds a tensor of more than {} axes, which is the limit", max_packed_rank);
    total += tensor.size();
    rows.insert(rows.end(), tensor.shape().begin(), tensor.shape().end());
    rows.insert(rows.end(), max_packed_rank - tensor.rank(), -1);
  }
  const Tensor elements(dtype, {total});
  std::byte* next = elements.data();
  for (const Tensor& tensor : tensors) next = std::copy_n(tensor.data(), tensor.bytes(), next);
  return {elements, Tensor::from_integers(DType::I64, {std::ssize(tensors), max_packed_rank}, rows)};
}

Tensors read_collection(const ModelFiles& files, const Form& form) {
  const auto& file = files.model();
  const std::string_view message =
      form.is_optional && form.is_sequence ? wire::find(file->bytes(), sequence_field) : file->bytes();
  TensorReader reader(files);
  Tensors tensors;
  for (wire::Reader fields = wire::open(message);
       fields.next(tensors_field, wire::Encoding::length_delimited);)
    tensors.push_back(reader.read(wire::bytes(fields)).load());
  Tensors parts = pack(tensors, form.dtype);
  const bool is_present = form.is_sequence ? message.data() != nullptr : !tensors.empty();
  if (form.is_optional) parts.push_back(Tensor::from_integers(DType::Bool, {}, {int{is_present}}));
  return parts;
}

std::pair<std::string, Tensors> read_value(const std::string& path, const ValueInfoProto& declared) {
  if (!declared.is_sequence && !declared.is_optional) {
    auto [name, tensor] = read_tensor(path);
    return {name, {tensor}};
  }
  const ModelFiles files(path);
  return blaming(path, [&] {
    try {
      return std::pair(std::string(wire::find(files.model()->bytes(), name_field)),
                       read_collection(files, declared_form(declared)));
    } catch (const protozero::exception&) {
      fail("it is damaged, or is no sequence or optional");
    }
  });
}

}  // namespace

Tensors read_test_data(const ModelFiles& model, Side side, const std::vector<std::string>& files) {
  const GraphProto graph = blaming(model.name(), [&] { return parse_model(model.model()->bytes()).graph; });
  const std::vector<ValueInfoProto> declared =
      side == Side::Inputs ? without_initializers(graph) : graph.output_types;
  if (files.size() != declared.size()) {
    fail("it has {} {} files, but the model has {}", files.size(), side == Side::Inputs ? "input" : "output",
         declared.size());
  }
  std::vector<Tensors> in_order;
  std::map<std::string, Tensors, std::less<>> by_name;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto [name, parts] = read_value(files[i], declared[i]);
    in_order.push_back(by_name[name] = parts);
  }
  const bool names_agree =
      by_name.size() == declared.size() &&
      std::ranges::all_of(declared, [&](const auto& value) { return by_name.contains(value.name); });
  Tensors tensors;
  for (size_t i = 0; i < declared.size(); ++i) {
    const Tensors& parts = names_agree ? by_name.find(declared[i].name)->second : in_order[i];
    tensors.insert(tensors.end(), parts.begin(), parts.end());
  }
  return tensors;
}

}  // namespace ferrule::onnx
