#include "import/onnx/tensor_reader.hpp"

#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "base/named_recipe.hpp"
#include "base/storage_types.hpp"
#include "import/onnx/proto.hpp"
#include "import/onnx/wire.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {

static_assert(std::endian::native == std::endian::little, "ONNX's bytes are used as they are");

struct TensorReader::Header {
  DType dtype = DType::F32;
  Shape shape;
  std::string_view raw;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;

  /// In the typed field, a 6-bit float has an entry to itself.
  bool is_packed() const {
    return bit_width(dtype) < 8 && (is_external || !raw.empty() || 8 % bit_width(dtype) == 0);
  }
  DType stored_dtype() const { return is_packed() ? DType::U8 : dtype; }
  Shape stored_shape() const { return is_packed() ? Shape{packed_size(dtype, element_count(shape))} : shape; }
  int64_t bytes() const { return byte_size(stored_dtype(), element_count(stored_shape())); }
  void expect_bytes(int64_t found) const {
    if (found == bytes()) return;
    fail("{}{} needs {} bytes but the file holds {}; it is damaged, so export it again", name_of(dtype),
         to_string(shape), bytes(), found);
  }
};

namespace {

using wire::delimited;
using wire::varint;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// clang-format off
constexpr ElementType element_types[] = {
    {"undefined"}, {"float", DType::F32}, {"uint8", DType::U8}, {"int8", DType::I8}, {"uint16", DType::U16},
    {"int16", DType::I16}, {"int32", DType::I32}, {"int64", DType::I64}, {"string"}, {"bool", DType::Bool},
    {"float16", DType::F16}, {"double", DType::F64}, {"uint32", DType::U32}, {"uint64", DType::U64},
    {"complex64"}, {"complex128"}, {"bfloat16", DType::BF16}, {"float8e4m3fn", DType::F8E4M3FN},
    {"float8e4m3fnuz", DType::F8E4M3FNUZ}, {"float8e5m2", DType::F8E5M2},
    {"float8e5m2fnuz", DType::F8E5M2FNUZ}, {"uint4", DType::U4}, {"int4", DType::I4},
    {"float4e2m1", DType::F4E2M1}, {"float8e8m0", DType::F8E8M0}, {"uint2", DType::U2}, {"int2", DType::I2},
    {"float6e2m3", DType::F6E2M3}, {"float6e3m2", DType::F6E3M2},
};
// clang-format on

/// Visits the elements in the typed field, as runs of bytes. Narrow floats are stored by their bits.
void each_typed_run(std::string_view message, DType dtype,
                    const std::function<void(std::string_view)>& visit) {
  const auto visit_bits = [&](auto value) {
    if (dtype == DType::Bool) value = value != 0;
    visit({reinterpret_cast<const char*>(&value), static_cast<size_t>(byte_size(dtype))});
  };
  const uint32_t field = dtype == DType::F32                          ? 4
                         : dtype == DType::F64                        ? 10
                         : dtype == DType::I64                        ? 7
                         : dtype == DType::U32 || dtype == DType::U64 ? 11
                                                                      : 5;
  const bool is_fixed = dtype == DType::F32 || dtype == DType::F64;
  for (wire::Reader reader = wire::open(message); reader.next(field);) {
    const uint32_t found = reader.tag_and_type();
    if (found == wire::fixed32(4)) {
      visit_bits(reader.get_fixed32());
    } else if (found == wire::fixed64(10)) {
      visit_bits(reader.get_fixed64());
    } else if (is_fixed && found == delimited(field)) {
      visit(wire::bytes(reader));
    } else if (!is_fixed && (found == varint(field) || found == delimited(field))) {
      wire::each_integer(reader, visit_bits);
    } else {
      reader.skip();
    }
  }
}

Blob mapped(const MappedFile& file, DType dtype, const Shape& shape, std::string_view range) {
  if (dtype != DType::Bool) return file.blob(dtype, shape, range);
  // A file may say "true" with any byte.
  const Blob bytes = file.blob(DType::U8, shape, range);
  return {dtype, shape,
          NamedRecipe{"bool " + bytes.key(), [bytes] { return bytes.load().cast(DType::Bool); }}};
}

Blob unpacked(const Blob& bytes, DType dtype, const Shape& shape) {
  const auto unpack = [bytes, dtype, shape] {
    Tensor codes(dtype, shape);
    unpack_codes(dtype, bytes.load().data<uint8_t>(), codes.data<uint8_t>(), codes.size());
    return codes;
  };
  const std::string name = format("unpacked {}{} {}", name_of(dtype), to_string(shape), bytes.key());
  return {dtype, shape, NamedRecipe{name, unpack}};
}

/// Row by row where each row fills whole bytes, as a solver would read it. Otherwise as one padded row.
Value unpacked(Builder& b, Value bytes, DType dtype, const Shape& shape) {
  const int64_t bits = bit_width(dtype), count = element_count(shape);
  if (shape.back() * bits % 8 == 0) {
    Dims rows = to_dims(shape);
    rows.back() = shape.back() * bits / 8;
    return b.make(Unpack{dtype}, {b.reshape(bytes, rows)});
  }
  const Dim missing = mod(-bytes.dim(0), std::lcm(bits, 8) / 8);
  const Value all = b.make(Unpack{dtype}, {b.pad(bytes, {0}, {missing}, b.integer(DType::U8, 0))});
  return b.reshape(b.slice(all, 0, 0, count), to_dims(shape));
}

[[noreturn]] void fail_damaged() {
  fail("the tensor is truncated or damaged; download or export the file again");
}

int64_t parse_count(std::string_view key, std::string_view text) {
  int64_t value = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 0) {
    fail("its external {} is {}, not a number of bytes; export the model again", key, quote(text));
  }
  return value;
}

}  // namespace

DType element_type(int64_t code) {
  if (code < 0 || code >= std::ssize(element_types)) fail("element type {} is not supported", code);
  const auto& [name, dtype] = element_types[code];
  if (!dtype) fail("element type {} is not supported; use bool, integers or floats", name);
  return *dtype;
}

int element_code(DType dtype) {
  for (int code = 0; code < std::ssize(element_types); ++code) {
    if (const auto& [name, known] = element_types[code]; known == dtype) return code;
  }
  FERRULE_UNREACHABLE();
}

std::string_view tensor_name(std::string_view message) { return wire::find(message, 8); }

TensorReader::Header TensorReader::parse_header(std::string_view message) {
  Header header;
  int64_t code = 0;
  for (wire::Reader reader = wire::open(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case delimited(1):
        wire::each_integer(reader, [&](int64_t size) {
          check_rank(header.shape.size() + 1);
          header.shape.push_back(size);
        });
        break;
      case varint(2): code = reader.get_int64(); break;
      case delimited(9): header.raw = wire::bytes(reader); break;
      case delimited(13): {
        const std::string_view entry = wire::bytes(reader);
        header.external[wire::find(entry, 1)] = wire::find(entry, 2);
        break;
      }
      case varint(14): header.is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  header.dtype = element_type(code);
  return header;
}

Blob TensorReader::read(std::string_view message) try {
  const Header header = parse_header(message);
  const Blob stored = read_stored(header, message);
  return header.is_packed() ? unpacked(stored, header.dtype, header.shape) : stored;
} catch (const protozero::exception&) {
  fail_damaged();
}

Value TensorReader::constant(Builder& b, std::string_view message) try {
  const Header header = parse_header(message);
  if (!header.is_packed() || element_count(header.shape) <= Blob::small_size)
    return b.constant(read(message));
  return unpacked(b, b.constant(read_stored(header, message)), header.dtype, header.shape);
} catch (const protozero::exception&) {
  fail_damaged();
}

Blob TensorReader::read_stored(const Header& header, std::string_view message) {
  const DType dtype = header.stored_dtype();
  const Shape shape = header.stored_shape();
  if (header.is_external) return read_external(header);
  if (!header.raw.empty()) {
    header.expect_bytes(std::ssize(header.raw));
    return mapped(file(), dtype, shape, header.raw);
  }
  int64_t found = 0;
  each_typed_run(message, dtype, [&](std::string_view run) { found += std::ssize(run); });
  header.expect_bytes(found);
  const auto gather = [file = files_.model(), message, dtype, shape] {
    Tensor tensor(dtype, shape);
    char* next = tensor.data<char>();
    each_typed_run(message, dtype, [&](std::string_view run) { next += run.copy(next, run.size()); });
    return tensor;
  };
  return {dtype, shape, NamedRecipe{"listed " + file().place_of(message), gather}};
}

Blob TensorReader::read_external(const Header& header) {
  const auto entry = [&](std::string_view key, std::string_view absent) {
    const auto found = header.external.find(key);
    return found == header.external.end() ? absent : found->second;
  };
  if (header.external.contains("length")) header.expect_bytes(parse_count("length", entry("length", "")));
  const int64_t offset = parse_count("offset", entry("offset", "0"));
  const std::string_view location = entry("location", "");
  const MappedFile& file = files_.weights(location);
  if (header.bytes() > std::ssize(file.bytes()) - offset) {
    fail(
        "the weights file {} is too short: it has {} bytes, and {} are needed from offset {}; download it "
        "again",
        quote(location), file.bytes().size(), header.bytes(), offset);
  }
  return mapped(file, header.stored_dtype(), header.stored_shape(),
                file.bytes().substr(offset, header.bytes()));
}

}  // namespace ferrule::onnx
