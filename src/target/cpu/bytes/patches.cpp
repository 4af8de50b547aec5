#include "target/cpu/bytes/patches.hpp"

#include <emmintrin.h>

#include <cstring>

namespace ferrule::cpu {
namespace {

/// The kernels read up to a vector past a row's last channel.
constexpr int64_t slack = 64;

void copy_codes(const uint8_t* from, uint8_t* to, int64_t count, bool flips) {
  if (!flips) return void(std::memcpy(to, from, count));
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    const __m128i codes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), _mm_xor_si128(codes, _mm_set1_epi8(-128)));
  }
  for (; i < count; ++i) to[i] = from[i] ^ 0x80;
}

}  // namespace

Patches::Patches(const Problem& contraction)
    : x_(conv_in(contraction) ? conv_in(contraction)->x : product_in(contraction)->a) {
  const ConvProblem* conv = conv_in(contraction);
  if (!conv) x_.shape.insert(x_.shape.begin(), 1), x_.strides.insert(x_.strides.begin(), 0);
  const Window window = conv ? conv->conv.window : Window{{1}, {1}, {0}, {0}};
  const Ints filter = conv ? evaluate(conv->w.shape) : Ints{1, 1, x_.shape.back()};
  const Ints result = conv ? evaluate(conv->y.shape) : x_.shape;
  const int rank = window.rank();
  channels = filter.back();
  depthwise = conv && conv->is_depthwise() && conv->conv.groups == filter[0];
  groups = conv && !depthwise ? conv->conv.groups : 1;

  before_.resize(rank + 2), padded_ = x_.shape;
  for (int axis = 0; axis < rank; ++axis) {
    before_[axis + 1] = window.pad_before[axis].value();
    padded_[axis + 1] += before_[axis + 1] + window.pad_after[axis].value();
  }
  const bool reads_past_rows = depthwise ? x_.shape.back() % 16 != 0 : channels % quad != 0;
  if (reads_past_rows || is_signed() || padded_ != x_.shape)
    staged_bytes_ = round_up(element_count(padded_) + slack, 64);
  const Ints strides = staged_bytes_ > 0 ? dense_strides(padded_) : x_.strides;

  rows = {{result.begin(), result.end() - 1}, {strides[0]}};
  Lattice taps = {{filter.begin() + 1, filter.end() - 1}};
  for (int axis = 0; axis < rank; ++axis) {
    rows.strides.push_back(strides[axis + 1] * window.strides[axis]);
    taps.strides.push_back(strides[axis + 1] * window.dilations[axis]);
  }
  // The taps of a line share their quads, so three channels do not cost four.
  const bool joins_taps = channels % quad != 0 && channels == x_.shape.back() && window.dilations.back() == 1;
  segment = channels * (joins_taps ? std::exchange(taps.extents.back(), 1) : 1);
  for (int64_t tap = 0; tap < taps.size(); ++tap) {
    if (depthwise || runs.empty() || runs.back().offset + runs.back().length != taps[tap])
      runs.push_back({taps[tap], 0});
    runs.back().length += round_up(segment, quad);
  }
}

void Patches::stage(const void* input, int64_t first_line, int64_t end_line, uint8_t* staged) const {
  const size_t across = padded_.size() - 2;
  const int64_t pixel = padded_.back(), length = padded_[across] * pixel, pixels = x_.shape[across];
  const int zero = is_signed() ? 0x80 : 0;
  for (int64_t line = first_line; line < end_line; ++line) {
    uint8_t* const to = staged + line * length;
    int64_t offset = 0, rest = line;
    bool is_inside = true;
    for (size_t axis = across; axis-- > 0; rest /= padded_[axis]) {
      const int64_t at = rest % padded_[axis] - before_[axis];
      is_inside &= at >= 0 && at < x_.shape[axis];
      offset += at * x_.strides[axis];
    }
    const int64_t start = is_inside ? before_[across] * pixel : length,
                  end = is_inside ? start + pixels * pixel : length;
    std::memset(to, zero, start);
    std::memset(to + end, zero, length - end);
    const int64_t together = x_.strides[across] == pixel ? pixels : 1;
    for (int64_t i = 0; is_inside && i < pixels; i += together)
      copy_codes(in(input) + offset + i * x_.strides[across], to + start + i * pixel, together * pixel,
                 is_signed());
  }
}

}  // namespace ferrule::cpu
