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

  /// Of fp8, each term is cut to 13 bits below the largest one's first, and then so is their sum.
  static double short_sum(double start, const float* left, const float* right) {
    const auto power = [](double x) {
      return device::from_bits<double>(device::bit_cast<device::u64>(x) & 0x7ffULL << 52);
    };
    const auto cut = [](double x, double top) { return device::i64(x / top * 8192) * top / 8192; };
    double top = power(start), exact = start;
    for (int k = 0; k < depth; ++k) {
      exact += double(left[k]) * right[k];
      if (power(left[k]) * power(right[k]) > top) top = power(left[k]) * power(right[k]);
    }
    if (top == 0 || exact - exact != 0) return exact;
    double sum = cut(start, top);
    for (int k = 0; k < depth; ++k) sum += cut(double(left[k]) * right[k], top);
    return sum == 0 ? 0 : cut(sum, power(sum));
  }

  static Sum summed(double sum, const float* left, const float* right) {
    if constexpr (sizeof(T) == 1 && !device::Integer<T>) return Sum(short_sum(sum, left, right));
    for (int k = 0; k < depth; ++k) sum += double(left[k]) * right[k];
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
      float right[depth];
      for (int k = 0; k < depth; ++k) right[k] = product.weight(n, k);
      for (int half = 0; half < 2; ++half)
        sums[2 * half] = summed(product.adds ? sums[2 * half] : 0, left[half], right);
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
