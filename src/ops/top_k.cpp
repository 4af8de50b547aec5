#include "ops/top_k.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/parallel.hpp"
#include "ops/infer.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

constexpr uint64_t top_bit = uint64_t{1} << 63;

/// Keys ascend as the values do.
uint64_t key_of(double x) {
  if (std::isnan(x)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(x == 0 ? 0.0 : x);
  return x < 0 ? ~bits : bits | top_bit;
}
uint64_t key_of(int64_t x) { return static_cast<uint64_t>(x) ^ top_bit; }

/// Keeps the k lowest keys in linear time: it collects whatever beats the kth best so far, and trims the
/// collection whenever that has doubled.
class Selection {
 public:
  explicit Selection(int64_t k) : k_(k) {}

  void offer(uint64_t key, int64_t position) {
    if (bar_ && key >= *bar_) return;
    best_.emplace_back(key, position);
    if (std::ssize(best_) >= 2 * k_ + 32) trim();
  }

  /// Leaves the selection empty.
  void write(int64_t* positions) {
    trim();
    std::ranges::sort(best_);
    std::ranges::transform(best_, positions, &Entry::second);
    best_.clear();
    bar_.reset();
  }

 private:
  using Entry = std::pair<uint64_t, int64_t>;

  void trim() {
    std::ranges::nth_element(best_, best_.begin() + k_ - 1);
    best_.resize(k_);
    bar_ = best_.back().first;
  }

  int64_t k_;
  std::vector<Entry> best_;
  std::optional<uint64_t> bar_;
};

template <class T>
void select_in_rows(const TopK& op, const Operands& at, int64_t begin, int64_t end) {
  const Tensor& x = at.inputs[0];
  const int64_t length = x.shape().back(), k = at.output.shape().back();
  // U64 is read by its bits, which are a key already.
  const uint64_t flips = (op.largest ? UINT64_MAX : 0) ^ (x.dtype() == DType::U64 ? top_bit : 0);
  std::vector<T> block(std::min<int64_t>(length, 1024));
  Selection selection(k);
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t position = 0; position < length;) {
      const std::span values(block.data(), std::min(std::ssize(block), length - position));
      x.read(row * length + position, values);
      for (const T value : values) selection.offer(key_of(value) ^ flips, position++);
    }
    selection.write(at.output.data<int64_t>() + row * k);
  }
}

}  // namespace

Type infer(const TopK& op, const Types& inputs) {
  Dims shape = inputs[0].shape;
  check_axis(0, inputs[0].rank());
  if (known_lt(op.k, 0) || known_lt(shape.back(), op.k)) {
    fail("k is {} but must be from 0 to {}, the size of the axis", to_string(op.k), to_string(shape.back()));
  }
  shape.back() = op.k;
  return {DType::I64, shape};
}

void run_loops(const TopK& op, const Operands& at) {
  const Tensor& x = at.inputs[0];
  const int64_t length = x.shape().back();
  FERRULE_ASSERT(at.output.shape().back() <= length);
  const auto select = is_float(x.dtype()) ? select_in_rows<double> : select_in_rows<int64_t>;
  parallel_for(x.size() / length, elements_per_thread / length + 1,
               [&](int64_t begin, int64_t end) { select(op, at, begin, end); });
}

Value top_k(Builder& b, Value x, int64_t axis, Dim k, bool largest) {
  check_axis(axis, x.rank());
  Ints axis_last = identity_permutation(x.rank());
  std::rotate(axis_last.begin() + axis, axis_last.begin() + axis + 1, axis_last.end());
  const Value positions = b.make(TopK{k, largest}, {b.transpose(x, axis_last)});
  for (const Dim margin : {k, x.dim(axis) - k}) {
    b.graph().assume(margin, format("node {} takes the top {} of {} elements", quote(b.node_name()),
                                    to_string(k), to_string(x.dim(axis))));
  }
  return b.transpose(positions, inverse_permutation(axis_last));
}

Values coordinates_along(Builder& b, int64_t axis, Value indices) {
  Values coordinates;
  for (int i = 0; i < indices.rank(); ++i)
    coordinates.push_back(i == axis ? indices : b.iota(indices.shape(), i));
  return coordinates;
}

Value take_along(Builder& b, Value data, int64_t axis, Value indices) {
  return b.gather(data, 0, coordinates_along(b, axis, indices));
}

}  // namespace ferrule
