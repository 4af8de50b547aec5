// Pack and Unpack, as two changes of base each: between codes and groups, and by way of bits between groups
// and words.
#include <bit>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// How a number is spelled, lowest digit first.
struct Digits {
  int64_t radix, count;

  Value powers(Builder& b) const {
    Ints powers = {1};
    while (std::ssize(powers) < count) powers.push_back(powers.back() * radix);
    return b.constant(Tensor::from_integers(DType::I64, {count}, powers));
  }

  /// The digits of each element in turn, along the last axis.
  Value split(Builder& b, Value x) const {
    const Value digits =
        b.apply(Fn::Mod, b.div(aligned_to(b, x, 0, x.rank() + 1), powers(b)), static_cast<double>(radix));
    return b.reshape(digits, joined(sizes_of(x, 0, x.rank() - 1), {x.dim(-1) * count}));
  }

  /// The first `numbers` that the last axis spells. Missing digits are 0.
  Value join(Builder& b, Value x, Dim numbers) const {
    const int last = x.rank() - 1;
    x = pad_axis(b, x, last, 0, numbers * count - x.dim(last), 0);
    x = b.mul(b.reshape(x, joined(sizes_of(x, 0, last), {numbers, count})), powers(b));
    return remove_axes(b, b.reduce(ReduceKind::Sum, x, {last + 1}), {last + 1});
  }
};

struct Packing {
  Packing(const Call& call, DType word_type) : word_bits{2, bit_width(word_type)} {
    if (word_type != DType::U8 && word_type != DType::U32)
      fail("words are u8 or u32, not {}", name_of(word_type));
    if (call.has("bits") == call.has("radix")) fail("give either bits, or radix and group_size");
    const int64_t bits = call.integer("bits", 1);
    if (bits < 1 || bits > 8) fail("bits is {} but must be from 1 to 8", bits);
    codes = {call.integer("radix", int64_t{1} << bits), call.has("bits") ? 1 : call.integer("group_size")};
    if (codes.radix < 2 || codes.radix > 256) fail("radix is {} but must be from 2 to 256", codes.radix);
    int64_t values = 1;
    for (int64_t i = 0; i < expect_positive("group_size", codes.count); ++i) {
      if (__builtin_mul_overflow(values, codes.radix, &values)) fail("a group must fit in 63 bits");
    }
    group_bits = {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(values - 1)))};
    swap = identity_permutation(call.input(0, 1).rank());
    std::swap(swap[call.axis(call.input(0).rank(), -1)], swap.back());
  }

  Dim groups(Dim length) const { return ceil_div(length, codes.count); }
  Dim words(Dim length) const { return ceil_div(groups(length) * group_bits.count, word_bits.count); }

  Digits codes{}, group_bits{}, word_bits;
  /// Exchanges the packed axis with the last.
  Ints swap;
};

Results pack(Builder& b, const Call& call) {
  const DType word_type = element_type(call.integer("output_type", 2));
  const Packing p(call, word_type);
  const Value x = b.transpose(b.cast(call.input(0), DType::I64), p.swap);
  const Value bits = p.group_bits.split(b, p.codes.join(b, x, p.groups(x.dim(-1))));
  return b.cast(b.transpose(p.word_bits.join(b, bits, p.words(x.dim(-1))), p.swap), word_type);
}

Results unpack(Builder& b, const Call& call) {
  const Packing p(call, call.input(0).dtype());
  const Dim length = call.known_dim(1);
  expect_sizes(b, "the count", {length});
  const Value x = b.transpose(b.cast(call.input(0), DType::I64), p.swap);
  b.assume_equal(x.dim(-1), p.words(length));
  const Value codes = p.codes.split(b, p.group_bits.join(b, p.word_bits.split(b, x), p.groups(length)));
  return b.cast(b.transpose(b.slice(codes, x.rank() - 1, 0, length), p.swap), DType::U8);
}

}  // namespace

Importers packing_importers() {
  return {
      {"Pack", pack},
      {"Unpack", unpack},
  };
}

}  // namespace ferrule::onnx
