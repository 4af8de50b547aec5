// The conversions that sit in inner loops. They mean what `convert` in base/convert.hpp means.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

// Highway's portable half conversions neither round to nearest nor keep infinities.
#if HWY_TARGET <= HWY_AVX2

constexpr hn::RebindToUnsigned<Tag> words;
constexpr hn::Rebind<hwy::float16_t, Tag> halves;
constexpr hn::Rebind<uint16_t, Tag> short_words;
constexpr hn::Rebind<uint8_t, Tag> bytes;

// Each of these converts `lanes` elements.

HWY_INLINE void widen_f16(const hwy::float16_t* from, float* to) {
  hn::StoreU(hn::PromoteTo(floats, hn::LoadU(halves, from)), floats, to);
}

HWY_INLINE void narrow_f16(const float* from, hwy::float16_t* to) {
  hn::StoreU(hn::DemoteTo(halves, hn::LoadU(floats, from)), halves, to);
}

HWY_INLINE void widen_bf16(const uint16_t* from, float* to) {
  const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(short_words, from)));
  hn::StoreU(hn::BitCast(floats, bits), floats, to);
}

HWY_INLINE void narrow_bf16(const float* from, uint16_t* to) {
  const Floats x = hn::LoadU(floats, from);
  const auto bits = hn::BitCast(words, x);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
  const auto rounded = IfThenElse(hn::RebindMask(words, hn::IsNaN(x)), hn::Or(bits, hn::Set(words, 0x400000)),
                                  bits + hn::Set(words, 0x7FFF) + odd);
  hn::StoreU(hn::DemoteTo(short_words, hn::BitCast(ints, hn::ShiftRight<16>(rounded))), short_words, to);
}

template <class Byte>
HWY_INLINE void widen_byte(const Byte* from, float* to) {
  hn::StoreU(hn::ConvertTo(floats, hn::PromoteTo(ints, hn::LoadU(hn::Rebind<Byte, Tag>(), from))), floats,
             to);
}

template <class Byte>
HWY_INLINE void narrow_byte(const float* from, Byte* to) {
  const hn::Rebind<Byte, Tag> narrow;
  const Floats x = hn::LoadU(floats, from);
  const Floats within =
      hn::Clamp(x, all(std::numeric_limits<Byte>::min()), all(std::numeric_limits<Byte>::max()));
  hn::StoreU(hn::DemoteTo(narrow, hn::ConvertTo(ints, IfThenZeroElse(hn::IsNaN(x), within))), narrow, to);
}

HWY_INLINE void narrow_bool(const float* from, uint8_t* to) {
  const auto zero = hn::RebindMask(ints, hn::LoadU(floats, from) == all(0));
  hn::StoreU(hn::DemoteTo(bytes, IfThenZeroElse(zero, hn::Set(ints, 1))), bytes, to);
}

template <class From, class To, void (*step)(const From*, To*)>
void convert_lanes(const void* source, void* destination, int64_t count) {
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(destination);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) step(from + i, to + i);
  if (i == count) return;
  From last_in[lanes] = {};
  To last_out[lanes];
  std::copy(from + i, from + count, last_in);
  step(last_in, last_out);
  std::copy_n(last_out, count - i, to + i);
}

ConvertKernel vector_conversion(DType from, DType to) {
  if (to == DType::F32) {
    if (from == DType::F16) return convert_lanes<hwy::float16_t, float, widen_f16>;
    if (from == DType::BF16) return convert_lanes<uint16_t, float, widen_bf16>;
    if (from == DType::Bool || from == DType::U8) return convert_lanes<uint8_t, float, widen_byte>;
    if (from == DType::I8) return convert_lanes<int8_t, float, widen_byte>;
  } else if (from == DType::F32) {
    if (to == DType::F16) return convert_lanes<float, hwy::float16_t, narrow_f16>;
    if (to == DType::BF16) return convert_lanes<float, uint16_t, narrow_bf16>;
    if (to == DType::Bool) return convert_lanes<float, uint8_t, narrow_bool>;
    if (to == DType::U8) return convert_lanes<float, uint8_t, narrow_byte>;
    if (to == DType::I8) return convert_lanes<float, int8_t, narrow_byte>;
  }
  return nullptr;
}

#else

ConvertKernel vector_conversion(DType /*from*/, DType /*to*/) { return nullptr; }

#endif

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
