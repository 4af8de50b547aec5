#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ferrule {

/// Element types. A Bool is one byte holding 0 or 1.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

std::span<const DType> all_dtypes();
/// "bool", "i8", ... "bf16", "f32", "f64".
std::string_view name_of(DType type);
std::optional<DType> parse_dtype(std::string_view name);

int bit_width(DType type);
/// The bytes that `count` elements occupy.
int64_t byte_size(DType type, int64_t count = 1);

bool is_float(DType type);
bool is_signed_integer(DType type);
bool is_unsigned_integer(DType type);
inline bool is_integer(DType type) { return is_signed_integer(type) || is_unsigned_integer(type); }
/// A float of fewer than 32 bits.
inline bool is_narrow_float(DType type) { return is_float(type) && bit_width(type) < 32; }
/// The type in which arithmetic on `type` is carried out: F32 for narrow floats, otherwise itself.
inline DType widened(DType type) { return is_narrow_float(type) ? DType::F32 : type; }
/// The largest finite value of a float type.
double largest_finite(DType type);

}  // namespace ferrule
