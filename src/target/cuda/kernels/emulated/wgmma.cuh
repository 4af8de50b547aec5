// Host twins of ../wgmma.cuh. A product happens only when it is waited for, so operands that were given up
// too early, and sums that were read too early, show.
#pragma once

namespace ferrule::emulated {

template <class T, int N>
struct Product {
  static constexpr int depth = 32 / sizeof(T);

  using Sum = device::SumOf<T>;

  Sum* sums;
  device::Matrix a, b;
  /// This thread's two rows of `a`, if it is in registers.
  unsigned rows[2][8];
  bool has_rows, is_transposed, adds;

  static float element(const void* address) {
    if constexpr (sizeof(T) == 4) {
      return device::from_bits<T>(*static_cast<const unsigned*>(address) & ~0x1fffU);
    } else if constexpr (device::Integer<T>) {
      return *static_cast<const T*>(address);
    } else {
      return decode(*static_cast<const T*>(address));
    }
  }

  static float element(device::Matrix matrix, int row, int column) {
    const device::Shared address = (matrix.bits & 0x3fff) * 16 + row * device::row_bytes + column * sizeof(T);
    return element(running->shared + device::swizzled(address));
  }

  float weight(int column, int k) const {
    if (is_transposed) return element(b + column / 64 * (b.bits >> 16) * 16, k, column % 64);
    const float value = element(b, column, k);
    return device::Integer<T> && value > 127 ? value - 256 : value;
  }

  static Sum stored(double sum) {
    if constexpr (device::Integer<T>) return Sum(device::i64(sum));
    return Sum(sum);
  }

  static void run(const void* self) {
    const Product& product = *static_cast<const Product*>(self);
    const unsigned thread = running->thread % device::group_size;
    float left[2][depth];
    for (int i = 0; i < 2 * depth; ++i) {
      const int half = i / depth, k = i % depth;
      left[half][k] = product.has_rows ? element(reinterpret_cast<const T*>(product.rows[half]) + k)
                                       : element(product.a, thread / 32 * 16 + 8 * half + thread % 32 / 4, k);
    }
    for (int i = 0; i < N / 4; ++i) {
      const int n = i / 2 * 8 + thread % 4 * 2 + i % 2;
      Sum* sums = product.sums + i / 2 * 4 + i % 2;
      double upper = product.adds ? sums[0] : 0, lower = product.adds ? sums[2] : 0;
      for (int k = 0; k < depth; ++k) {
        const double right = product.weight(n, k);
        upper += left[0][k] * right;
        lower += left[1][k] * right;
      }
      sums[0] = stored(upper);
      sums[2] = stored(lower);
    }
  }

  void defer() const {
    Deferred work = {run};
    static_assert(sizeof(Product) <= sizeof(work.bytes));
    memcpy(work.bytes, this, sizeof(Product));
    running->defer(Engine::Products, work);
  }
};

}  // namespace ferrule::emulated

namespace ferrule::device {

inline void begin_products() {}
inline void commit_products() {
  emulated::running->commit(emulated::Engine::Products);
  sync_warp();
}
template <int N>
void wait_products() {
  emulated::running->complete(emulated::Engine::Products, N);
  sync_warp();
}
template <class Sum, int N>
void pin(Sum (&)[N]) {}

template <class T, int N>
struct Wgmma {
  static void multiply(SumOf<T> (&d)[N / 2], Matrix a, Matrix b, bool adds) {
    emulated::Product<T, N>{.sums = d, .a = a, .b = b, .adds = adds}.defer();
  }

  static void multiply_registers(SumOf<T> (&d)[N / 2], Vec<u32, 4> a, Matrix b, bool adds,
                                 bool is_transposed = false) {
    const emulated::Exchange<Vec<u32, 4>> lanes(emulated::WarpOperation::Mma, a);
    emulated::Product<T, N> product = {
        .sums = d, .b = b, .has_rows = true, .is_transposed = is_transposed, .adds = adds};
    for (int i = 0; i < 16; ++i)
      product.rows[i / 8][i % 8] = lanes[thread_index() / 4 * 4 + i % 4][i % 8 / 4 * 2 + i / 8];
    product.defer();
  }

  static void multiply_transposed(SumOf<T> (&d)[N / 2], Vec<u32, 4> a, Matrix b, bool adds) {
    multiply_registers(d, a, b, adds, true);
  }
};

}  // namespace ferrule::device
