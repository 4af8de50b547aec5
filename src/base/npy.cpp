#include "base/npy.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/scanner.hpp"
#include "base/write_file.hpp"

namespace ferrule {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  DType dtype = DType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// "f4".
std::string type_code(DType dtype) {
  const char kind = dtype == DType::Bool ? 'b' : is_float(dtype) ? 'f' : is_signed_integer(dtype) ? 'i' : 'u';
  return format("{}{}", kind, byte_size(dtype));
}

DType dtype_of(std::string_view descr) {
  const std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  for (DType dtype : all_dtypes()) {
    if (dtype == numpy_type(dtype) && code == type_code(dtype)) return dtype;
  }
  if (code.starts_with('O'))
    fail("it holds Python objects (a ragged list or a dict?), not an array of numbers");
  if (code.starts_with('U') || code.starts_with('S')) fail("it holds strings, not numbers");
  if (code.starts_with('c')) fail("it holds complex numbers, which are not supported");
  if (code == "V2") fail("it holds raw 2-byte values; save bfloat16 data as float32");
  if (code == "V1" || code == "f1")
    fail("it holds raw 1-byte values; save small floats as float32, and small integers as int8 or uint8");
  fail("its element type {} is not supported", quote(descr));
}

/// Python's "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".
Header parse_header(std::string_view text) {
  Scanner scanner(text);
  Header header;
  const auto size = [&] {
    header.shape.push_back(scanner.integer().value_or(-1));
    scanner.take("L");  // Python 2 marks long integers.
    return header.shape.back() >= 0;
  };
  std::vector<std::string_view> keys;
  const auto entry = [&] {
    const std::string_view key = keys.emplace_back(scanner.quoted().value_or(""));
    if (std::ranges::count(keys, key) > 1 || !scanner.take(":")) return false;
    if (key == "shape") return scanner.sequence("(", ")", size);
    if (key == "fortran_order") return (header.fortran_order = scanner.take("True")) || scanner.take("False");
    if (key != "descr") return false;
    if (scanner.take("[")) fail("it holds records with named fields, not a plain array of numbers");
    const auto descr = scanner.quoted();
    if (!descr) return false;
    header.dtype = dtype_of(*descr);
    header.big_endian = descr->starts_with('>');
    return true;
  };
  if (!scanner.sequence("{", "}", entry) || keys.size() != 3) fail("its NumPy header is damaged");
  return header;
}

void check_magic(std::string_view bytes) {
  if (bytes.starts_with(magic)) return;
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("PK")) {
    fail("it is a zip archive (.npz or a PyTorch file), not a .npy file; save each array with numpy.save");
  }
  if (bytes.starts_with("version https://git-lfs"))
    fail("it is a Git LFS pointer; `git lfs pull` gets the file");
  if (bytes.starts_with('\x80'))
    fail("it is a Python pickle, not a .npy file; save the array with numpy.save");
  fail("it is not a NumPy .npy file; save the array with numpy.save");
}

std::string_view take_header_bytes(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail("the file is truncated: it ends inside its header");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

/// The first axis varies fastest in `source`.
void copy_from_fortran_order(const char* source, const Tensor& tensor) {
  const int64_t width = byte_size(tensor.dtype());
  const Ints strides = dense_strides(tensor.shape());
  for (int64_t from = 0; from < tensor.size(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      to += rest % tensor.shape()[axis] * strides[axis];
      rest /= tensor.shape()[axis];
    }
    std::memcpy(tensor.data() + to * width, source + from * width, width);
  }
}

Tensor decode(std::string_view bytes) {
  check_magic(bytes);
  const int version = static_cast<unsigned char>(take_header_bytes(bytes, magic.size() + 2)[magic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const std::string_view length_field = take_header_bytes(bytes, version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  const Header header = parse_header(take_header_bytes(bytes, length));

  const int64_t width = byte_size(header.dtype);
  const int64_t count = element_count(header.shape);
  if (std::ssize(bytes) / width < count) {
    fail("the file is truncated: it has {} of the {} elements of {}{}", std::ssize(bytes) / width, count,
         name_of(header.dtype), to_string(header.shape));
  }
  Tensor tensor(header.dtype, header.shape);
  auto* data = tensor.data<char>();
  if (header.fortran_order) {
    copy_from_fortran_order(bytes.data(), tensor);
  } else {
    std::copy_n(bytes.data(), tensor.bytes(), data);
  }
  if (header.big_endian) {
    for (int64_t i = 0; i < count; ++i) std::reverse(data + i * width, data + (i + 1) * width);
  }
  if (header.dtype == DType::Bool)
    std::replace_if(
        data, data + count, [](char c) { return c != 0; }, 1);
  return tensor;
}

}  // namespace

DType numpy_type(DType dtype) {
  if (dtype != DType::BF16 && !is_storage_type(dtype)) return dtype;
  return is_float(dtype) ? DType::F32 : is_signed_integer(dtype) ? DType::I8 : DType::U8;
}

Tensor read_npy(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    return decode(file->bytes());
  } catch (const InputError& error) {
    fail("{}: {}", path, error.what());
  }
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const Tensor stored = tensor.cast(numpy_type(tensor.dtype()));
  std::string header = format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                              byte_size(stored.dtype()) == 1 ? '|' : '<', type_code(stored.dtype()),
                              join(stored.shape()), stored.rank() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes, after the magic, two fields of two bytes and a newline.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                          static_cast<char>(header.size() / 256)};
  write_file(path, {magic, version_and_length, header,
                    std::string_view(stored.data<char>(), static_cast<size_t>(stored.bytes()))});
}

}  // namespace ferrule
