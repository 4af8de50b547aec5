// Finishes sums with no dispatch for a vector. A layer of one tap has as few as 16 instructions for each
// vector of sums, so an interpreted epilogue would take longer than the product.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE::bytes {

constexpr hn::Rebind<float, Tag> floats;
using Floats = hn::Vec<decltype(floats)>;
using Residual = Requantization::Residual;

/// Keeps NaN.
HWY_INLINE Floats clamped(Floats x, Floats least, Floats most) {
#if HWY_TARGET <= HWY_AVX2
  return hn::Min(most, hn::Max(least, x));
#else
  return hn::IfThenElse(x < least, least, hn::IfThenElse(x > most, most, x));
#endif
}

HWY_INLINE void store_low_bytes(Words x, uint8_t* to) {
#if HWY_TARGET <= HWY_AVX3
  _mm512_mask_cvtepi32_storeu_epi8(to, 0xffff, x.raw);
#else
  hn::StoreU(hn::DemoteTo(codes, hn::And(x, hn::Set(words, 0xff))), codes, to);
#endif
}

template <bool rounds_twice, Residual residual, bool stores_bytes>
void requantize_as(const Requantization& steps, const SumsBlock& given) {
  using Addend = std::conditional_t<residual == Residual::Floats, float, uint8_t>;
  using Result = std::conditional_t<stores_bytes, uint8_t, float>;
  const SumsBlock block = given;  // A store of bytes could alias the caller's.
  const auto all = [](float x) HWY_ATTR { return hn::Set(floats, x); };
  const Floats first_least = all(steps.first.least), first_most = all(steps.first.most),
               step = all(steps.step);
  const Floats residual_zero = all(steps.residual_zero), residual_step = all(steps.residual_step);
  const Floats least = all(steps.last.least), most = all(steps.last.most);
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  const Floats magic = all(0x1.8p23F);
  const Words flip = hn::Set(words, steps.flip), zero = hn::Set(words, steps.zero);

  const auto finish = [&](const int32_t* sums, int64_t column, const Addend* addend, Result* out)
      __attribute__((always_inline)) HWY_ATTR {
    Floats x = hn::MulAdd(hn::ConvertTo(floats, hn::LoadU(words, sums + column)),
                          hn::LoadU(floats, block.scales + column), hn::LoadU(floats, block.biases + column));
    if constexpr (rounds_twice) x = (clamped(x, first_least, first_most) + magic - magic) * step;
    if constexpr (residual == Residual::Floats) x = x + hn::LoadU(floats, addend);
    if constexpr (residual == Residual::Bytes) {
      const Words code = hn::Xor(hn::PromoteTo(words, hn::LoadU(codes, addend)), flip);
      x = hn::MulAdd(hn::ConvertTo(floats, code) - residual_zero, residual_step, x);
    }
    x = clamped(x, least, most);
    if constexpr (stores_bytes) {
      store_low_bytes(hn::BitCast(words, x + magic) + zero, out);
    } else {
      hn::StoreU(x, floats, out);
    }
  };

  const int64_t whole = block.columns / lanes * lanes, rest = block.columns - whole;
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t* const sums = block.sums + row * panel_width;
    const auto* const addends = static_cast<const Addend*>(block.residual) + row * block.residual_stride;
    auto* const out = static_cast<Result*>(block.out) + row * block.out_stride;
    const auto addend_at = [&](int64_t column) {
      return residual == Residual::None ? nullptr : addends + column;
    };
    if (whole == panel_width) {
      FERRULE_EACH(v, panel_vectors) finish(sums, v * lanes, addend_at(v * lanes), out + v * lanes);
      continue;
    }
    for (int64_t column = 0; column < whole; column += lanes)
      finish(sums, column, addend_at(column), out + column);
    if (rest == 0) continue;
    Addend last_addends[lanes] = {};
    Result last_results[lanes];
    if constexpr (residual != Residual::None) std::copy_n(addends + whole, rest, last_addends);
    finish(sums, whole, last_addends, last_results);
    std::copy_n(last_results, rest, out + whole);
  }
}

template <int... i>
constexpr auto requantizers(std::integer_sequence<int, i...> /*forms*/) {
  return std::array{requantize_as<i / 6 != 0, static_cast<Residual>(i / 2 % 3), i % 2 != 0>...};
}

void requantize(const Requantization& steps, const SumsBlock& block) {
  static constexpr auto forms = requantizers(std::make_integer_sequence<int, 12>());
  const int form =
      (steps.rounds_twice ? 6 : 0) + 2 * static_cast<int>(steps.residual) + (steps.stores_bytes ? 1 : 0);
  forms[form](steps, block);
}

template <bool vnni>
constexpr ByteKernels kernels = {lanes, vnni, multiply<vnni>, requantize};

}  // namespace ferrule::cpu::HWY_NAMESPACE::bytes
HWY_AFTER_NAMESPACE();
