#include "base/dtype.hpp"

#include <array>
#include <cfloat>

#include "base/error.hpp"

namespace ferrule {
namespace {

enum class Family { Bool, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  Family family;
  int bits;
  double largest_finite = 0;
};

constexpr std::array<Traits, 13> table = {{
    {"bool", Family::Bool, 8},
    {"i8", Family::Signed, 8},
    {"i16", Family::Signed, 16},
    {"i32", Family::Signed, 32},
    {"i64", Family::Signed, 64},
    {"u8", Family::Unsigned, 8},
    {"u16", Family::Unsigned, 16},
    {"u32", Family::Unsigned, 32},
    {"u64", Family::Unsigned, 64},
    {"f16", Family::Float, 16, 65504},
    {"bf16", Family::Float, 16, 0x1.fep127},
    {"f32", Family::Float, 32, FLT_MAX},
    {"f64", Family::Float, 64, DBL_MAX},
}};

constexpr auto every_dtype = [] {
  std::array<DType, table.size()> types{};
  for (size_t i = 0; i < types.size(); ++i) types[i] = static_cast<DType>(i);
  return types;
}();

const Traits& traits(DType type) { return table[static_cast<size_t>(type)]; }

}  // namespace

std::span<const DType> all_dtypes() { return every_dtype; }
std::string_view name_of(DType type) { return traits(type).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType type : every_dtype) {
    if (name_of(type) == name) return type;
  }
  return std::nullopt;
}

int bit_width(DType type) { return traits(type).bits; }
int64_t byte_size(DType type, int64_t count) { return (count * bit_width(type) + 7) / 8; }

bool is_float(DType type) { return traits(type).family == Family::Float; }
bool is_signed_integer(DType type) { return traits(type).family == Family::Signed; }
bool is_unsigned_integer(DType type) { return traits(type).family == Family::Unsigned; }

double largest_finite(DType type) {
  FERRULE_ASSERT(is_float(type));
  return traits(type).largest_finite;
}

}  // namespace ferrule
