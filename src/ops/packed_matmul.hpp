// The product of floats with weights that stay in 4 or 8 bits.
#pragma once

#include <bit>

#include "ir/op.hpp"

namespace ferrule {

struct Operands;

/// A weight is `(code - zero) * scale`. A group is some neighbours along the summed axis that share the last
/// two, its *factors*.
///
/// A table of such weights is u32[columns, groups, `words()`]. Each group has its unsigned codes, the first
/// in the lowest bits, and then its scale and its zero as f32. Solvers pack the table in layouts of their
/// own.
struct WeightFormat {
  static constexpr int64_t least_group = 16, most_group = 128;

  int64_t bits = 4;
  /// A power of two. The last group may reach past the summed axis.
  int64_t group = 32;
  /// Types that hold every factor exactly: f32, f16 or bf16, and for the zeros also u8.
  DType scale = DType::F32, zero = DType::U8;
  /// Every zero is the `middle()` code, so none need be kept.
  bool symmetric = false;

  bool operator==(const WeightFormat&) const = default;

  int64_t middle() const { return int64_t{1} << (bits - 1); }
  int64_t code_words() const { return group * bits / 32; }
  int64_t words() const { return code_words() + 2; }
  int64_t groups_in(int64_t depth) const { return (depth + group - 1) / group; }
  int64_t zero_bytes() const { return symmetric ? 0 : byte_size(zero); }
  /// Of one group, once it is packed.
  int64_t packed_bytes() const { return group * bits / 8 + byte_size(scale) + zero_bytes(); }
};

/// "4 bits in groups of 32, f16 scales, u8 zeros".
std::string to_string(const WeightFormat& format);

/// One group of a table.
class WeightGroup {
 public:
  /// Groups count through the whole table, which may have any shape.
  WeightGroup(const WeightFormat& format, const Tensor& table, int64_t number)
      : bits_(format.bits),
        codes_(table.data<uint32_t>() + number * format.words()),
        factors_(codes_ + format.code_words()) {}

  uint32_t* code_words() const { return codes_; }
  uint32_t code(int64_t i) const { return codes_[i * bits_ / 32] >> (i * bits_ % 32) & ((1U << bits_) - 1); }
  float scale() const { return std::bit_cast<float>(factors_[0]); }
  float zero() const { return std::bit_cast<float>(factors_[1]); }
  double weight(int64_t i) const { return (static_cast<double>(code(i)) - zero()) * scale(); }

  void set_factors(float scale, float zero) const {
    factors_[0] = std::bit_cast<uint32_t>(scale);
    factors_[1] = std::bit_cast<uint32_t>(zero);
  }

 private:
  int64_t bits_;
  uint32_t *codes_, *factors_;
};

/// (x[M, K], table) gives [M, N] in the type of x, which is f32, f16 or bf16.
struct PackedMatMul {
  static const OpKind kind;
  WeightFormat format;
  /// Under fast math, x may be rounded to 8 bits, with a scale for every few elements.
  bool coarse = false;
  void fields(Fields& f) {
    f("bits", format.bits), f("group", format.group), f("scale", format.scale), f("zero", format.zero);
    f("symmetric", format.symmetric), f("coarse", coarse);
  }

  bool operator==(const PackedMatMul&) const = default;
};

Type infer(const PackedMatMul& op, const Types& inputs);
void run_loops(const PackedMatMul& op, const Operands& at);

}  // namespace ferrule
