#include "base/dtype.hpp"

#include <array>
#include <cmath>

#include "base/error.hpp"

namespace ferrule {
namespace {

enum class Family { Bool, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  Family family;
  int bits;
  FloatFormat format = {};
};

using enum FloatFormat::Specials;

constexpr auto table = std::to_array<Traits>({
    {"bool", Family::Bool, 8},
    {"i8", Family::Signed, 8},
    {"i16", Family::Signed, 16},
    {"i32", Family::Signed, 32},
    {"i64", Family::Signed, 64},
    {"u8", Family::Unsigned, 8},
    {"u16", Family::Unsigned, 16},
    {"u32", Family::Unsigned, 32},
    {"u64", Family::Unsigned, 64},
    {"f16", Family::Float, 16, {5, 10, 15}},
    {"bf16", Family::Float, 16, {8, 7, 127}},
    {"f32", Family::Float, 32, {8, 23, 127}},
    {"f64", Family::Float, 64, {11, 52, 1023}},
    {"i2", Family::Signed, 2},
    {"i4", Family::Signed, 4},
    {"u2", Family::Unsigned, 2},
    {"u4", Family::Unsigned, 4},
    {"f4e2m1", Family::Float, 4, {2, 1, 1, None}},
    {"f6e2m3", Family::Float, 6, {2, 3, 1, None}},
    {"f6e3m2", Family::Float, 6, {3, 2, 3, None}},
    {"f8e4m3fn", Family::Float, 8, {4, 3, 7, AllOnes}},
    {"f8e4m3fnuz", Family::Float, 8, {4, 3, 8, NegativeZero}},
    {"f8e5m2", Family::Float, 8, {5, 2, 15, Ieee}},
    {"f8e5m2fnuz", Family::Float, 8, {5, 2, 16, NegativeZero}},
    {"f8e8m0", Family::Float, 8, {8, 0, 127, AllOnes}},
});

constexpr auto every_dtype = [] {
  std::array<DType, table.size()> types{};
  for (size_t i = 0; i < types.size(); ++i) types[i] = static_cast<DType>(i);
  return types;
}();

const Traits& traits(DType type) { return table[static_cast<size_t>(type)]; }

}  // namespace

std::span<const DType> all_dtypes() { return every_dtype; }
std::span<const DType> arithmetic_dtypes() { return all_dtypes().first(static_cast<size_t>(DType::F64) + 1); }
std::string_view name_of(DType type) { return traits(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType type : every_dtype) {
    if (name_of(type) == name) return type;
  }
  return std::nullopt;
}

int bit_width(DType type) { return traits(type).bits; }
int64_t byte_size(DType type, int64_t count) { return count * ((bit_width(type) + 7) / 8); }

bool is_float(DType type) { return traits(type).family == Family::Float; }
bool is_signed_integer(DType type) { return traits(type).family == Family::Signed; }
bool is_unsigned_integer(DType type) { return traits(type).family == Family::Unsigned; }

const FloatFormat& float_format(DType type) {
  FERRULE_ASSERT(is_float(type));
  return traits(type).format;
}

double largest_finite(DType type) {
  const FloatFormat& format = float_format(type);
  const uint64_t code = format.largest_code(), hidden = uint64_t{1} << format.mantissa_bits;
  const int exponent = static_cast<int>(code / hidden) - format.bias;
  return std::ldexp(static_cast<double>(hidden + code % hidden), exponent - format.mantissa_bits);
}

}  // namespace ferrule
