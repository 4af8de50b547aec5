#include <array>
#include <cstring>

#include "base/convert.hpp"
#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/scalar_math.hpp"

namespace ferrule {
namespace {

template <class T>
void apply_in_blocks(Fn fn, const Operands& at, int64_t begin, int64_t end) {
  constexpr int64_t block = 1024;
  std::array<T, block> a, b;
  for (int64_t first = begin; first < end; first += block) {
    const size_t count = std::min(block, end - first);
    const std::span<T> values(a.data(), count);
    at.inputs[0].read(first, values);
    if (at.inputs.size() == 2) at.inputs[1].read(first, std::span(b.data(), count));
    apply_to_each(fn, at.inputs[0].dtype(), values, b.data());
    at.output.write(first, values);
  }
}

void select(const Operands& at, int64_t begin, int64_t end) {
  const int64_t width = byte_size(at.output.dtype());
  for (int64_t i = begin; i < end; ++i) {
    const Tensor& chosen = at.inputs[at.inputs[0].data<uint8_t>()[i] != 0 ? 1 : 2];
    std::memcpy(at.output.data() + i * width, chosen.data() + i * width, width);
  }
}

}  // namespace

void run_loops(const Elementwise& op, const Operands& at) {
  parallel_for(at.output.size(), elements_per_thread, [&](int64_t begin, int64_t end) {
    if (op.fn == Fn::Where) {
      select(at, begin, end);
    } else if (is_float(at.inputs[0].dtype())) {
      apply_in_blocks<double>(op.fn, at, begin, end);
    } else {
      apply_in_blocks<int64_t>(op.fn, at, begin, end);
    }
  });
}

void run_loops(const Cast& op, const Operands& at) {
  const Tensor& x = at.inputs[0];
  parallel_for(x.size(), elements_per_thread, [&](int64_t begin, int64_t end) {
    convert(x.dtype(), x.data() + byte_size(x.dtype(), begin), op.to,
            at.output.data() + byte_size(op.to, begin), end - begin);
  });
}

void run_loops(const Bitcast& /*op*/, const Operands& at) {
  std::memcpy(at.output.data(), at.inputs[0].data(), at.output.bytes());
}

}  // namespace ferrule
