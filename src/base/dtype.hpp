#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ferrule {

// clang-format off
/// Element types. A Bool is one byte holding 0 or 1. A type of fewer than 8 bits has a byte to itself, whose
/// other bits are 0; packed weights are tensors of bytes, which `Unpack` reads.
enum class DType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
  // The storage types.
  I2, I4, U2, U4, F4E2M1, F6E2M3, F6E3M2, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0,
};
// clang-format on

std::span<const DType> all_dtypes();
/// Those that are no storage types.
std::span<const DType> arithmetic_dtypes();
/// The enumerator in lower case: "bool", "i8", "bf16", "f8e4m3fn".
std::string_view name_of(DType type);
std::optional<DType> parse_dtype(std::string_view name);

int bit_width(DType type);
/// The bytes that `count` elements occupy.
int64_t byte_size(DType type, int64_t count = 1);

bool is_float(DType type);
bool is_signed_integer(DType type);
bool is_unsigned_integer(DType type);
inline bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }
/// A type that is moved, selected and cast, but never computed in.
inline bool is_storage_type(DType type) { return type > DType::F64; }
/// A float of fewer than 32 bits.
inline bool is_narrow_float(DType type) { return is_float(type) && bit_width(type) < 32; }
/// The type in which arithmetic on `type` is carried out: F32 for narrow floats, otherwise itself.
inline DType widened(DType type) { return is_narrow_float(type) ? DType::F32 : type; }

/// A sign, an exponent and a mantissa. One with no mantissa has no sign and no zero either.
struct FloatFormat {
  /// Which codes are not numbers.
  enum class Specials : uint8_t {
    None,
    /// The highest exponent holds the infinities and the NaNs.
    Ieee,
    /// NaN has every bit of the exponent and the mantissa set.
    AllOnes,
    /// NaN takes the place of -0.
    NegativeZero,
  };
  int exponent_bits = 0, mantissa_bits = 0, bias = 0;
  Specials specials = Specials::Ieee;

  /// The code of the largest finite value.
  constexpr uint64_t largest_code() const {
    const uint64_t ones = (uint64_t{1} << (exponent_bits + mantissa_bits)) - 1;
    if (specials == Specials::Ieee) return ones - (uint64_t{1} << mantissa_bits);
    return specials == Specials::AllOnes ? ones - 1 : ones;
  }
};

const FloatFormat& float_format(DType type);
/// The largest finite value of a float type.
double largest_finite(DType type);

}  // namespace ferrule
