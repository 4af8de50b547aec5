// MIGraphX saves an argument as MessagePack: {"shape": {"type", "lens", "strides"}, "data": bytes}.
#include "cli/saved_argument.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/npy.hpp"
#include "cli/json.hpp"

namespace ferrule::cli {
namespace {

/// "float_type", "uint8_type", "fp8e4m3fn_type".
DType type_named(std::string name) {
  const std::string given = name;
  if (name.ends_with("_type")) name.resize(name.size() - 5);
  for (const auto& [theirs, ours] : {std::pair{"half", "f16"},
                                     {"float", "f32"},
                                     {"double", "f64"},
                                     {"int", "i"},
                                     {"uint", "u"},
                                     {"fp", "f"}}) {
    if (name.starts_with(theirs)) name.replace(0, std::strlen(theirs), ours);
  }
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) fail("its type is {}, which is not that of a tensor", quote(given));
  return *dtype;
}

Tensor dense_tensor(const SavedArgument& saved) {
  const DType dtype = type_named(saved.type);
  const int64_t count = element_count(saved.lens), width = byte_size(dtype);
  if (saved.strides.size() != saved.lens.size()) fail("its shape has no stride for each axis");
  double last = 0;
  for (size_t axis = 0; axis < saved.lens.size(); ++axis)
    last += static_cast<double>(saved.lens[axis] - 1) * static_cast<double>(saved.strides[axis]);
  if (count > 0 && (last + 1) * static_cast<double>(width) > static_cast<double>(saved.data.size()))
    fail("its {} bytes are too few for {}{}", saved.data.size(), name_of(dtype), to_string(saved.lens));

  Tensor tensor(dtype, saved.lens);
  for (int64_t i = 0; i < count; ++i) {
    int64_t from = 0, rest = i;
    for (size_t axis = saved.lens.size(); axis-- > 0; rest /= saved.lens[axis])
      from += rest % saved.lens[axis] * saved.strides[axis];
    std::memcpy(tensor.data() + i * width, saved.data.data() + from * width, width);
  }
  if (dtype == DType::Bool) {
    for (uint8_t& flag : std::span(tensor.data<uint8_t>(), count)) flag = flag != 0 ? 1 : 0;
  }
  return tensor;
}

}  // namespace

Tensor read_input_file(const std::string& path) {
  const auto file = MappedFile::open(path);
  // The mark of a small map, then its first key.
  const std::string_view start = file->bytes().substr(0, 7);
  if (!start.starts_with("\x82\xa5shape") &&
      !start.starts_with("\x82\xa4"
                         "data") &&
      !start.starts_with("\x81\xa5shape"))
    return read_npy(path);
  try {
    return dense_tensor(parse_saved_argument(file->bytes()));
  } catch (const InputError& error) {
    fail("{}: it starts as an argument that MIGraphX saved, but {}", path, error.what());
  }
}

}  // namespace ferrule::cli
