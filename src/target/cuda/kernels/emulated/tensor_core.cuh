// Host twins of ../tensor_core.cuh, which describes the fragments.
#pragma once

#include "prelude.cuh"

namespace ferrule::emulated {

template <class Row>
Exchange<Row> exchange_rows(const void* row) {
  running->check_shared_row(row);
  return {WarpOperation::LoadMatrices, *static_cast<const Row*>(row)};
}

/// A lane's operands of one mma: for each word, its two elements, or one and a zero.
struct Fragments {
  float a[4][2], b[2][2];
};

template <class T>
void unpack(unsigned word, float (&elements)[2]) {
  if constexpr (sizeof(T) == 4) {
    elements[0] = device::from_bits<T>(word & ~0x1fffU);
    elements[1] = 0;
  } else {
    elements[0] = decode(device::from_bits<T>(word & 0xffff));
    elements[1] = decode(device::from_bits<T>(word >> 16));
  }
}

}  // namespace ferrule::emulated

namespace ferrule::device {

inline void copy_async_16(void* shared, const void* global, bool valid) {
  emulated::running->copy_async(shared, valid ? global : nullptr);
}
inline void commit_copies() { emulated::running->commit(emulated::Engine::Copies); }
template <int N>
void wait_copies() {
  emulated::running->complete(emulated::Engine::Copies, N);
}

inline Vec<u32, 4> load_matrices(const void* row) {
  const auto rows = emulated::exchange_rows<Vec<u32, 4>>(row);
  const u32 g = thread_index() % warp_size / 4, t = thread_index() % 4;
  return {rows[g][t], rows[8 + g][t], rows[16 + g][t], rows[24 + g][t]};
}

inline Vec<u32, 4> load_matrices_transposed(const void* row) {
  const auto rows = emulated::exchange_rows<Vec<u16, 8>>(row);
  const u32 g = thread_index() % warp_size / 4, t = thread_index() % 4;
  Vec<u32, 4> words;
  for (int m = 0; m < 4; ++m) words[m] = rows[8 * m + 2 * t][g] | u32(rows[8 * m + 2 * t + 1][g]) << 16;
  return words;
}

template <class T>
void mma(Vec<f32, 4>& acc, Vec<u32, 4> a, u32 b0, u32 b1) {
  emulated::Fragments mine;
  for (int i = 0; i < 4; ++i) emulated::unpack<T>(a[i], mine.a[i]);
  emulated::unpack<T>(b0, mine.b[0]);
  emulated::unpack<T>(b1, mine.b[1]);
  const emulated::Exchange<emulated::Fragments> lanes(emulated::WarpOperation::Mma, mine);
  const u32 g = thread_index() % warp_size / 4, t = thread_index() % 4;
  for (int i = 0; i < 4; ++i) {
    f64 sum = acc[i];
    for (int word = 0; word < 8; ++word) {
      const auto& left = lanes[4 * g + word % 4].a[word / 4 * 2 + i / 2];
      const auto& right = lanes[4 * (2 * t + i % 2) + word % 4].b[word / 4];
      sum += f64(left[0]) * right[0] + f64(left[1]) * right[1];
    }
    acc[i] = f32(sum);
  }
}

inline u32 to_tf32(f32 x) { return x != x ? 0x7fffe000 : (bit_cast<u32>(x) + 0x1000) & ~0x1fffU; }

}  // namespace ferrule::device
