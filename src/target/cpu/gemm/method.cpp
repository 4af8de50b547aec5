// Matrix products and convolutions as a Gemm. A convolution's rows are its patches, gathered a block at a
// time.
#include <array>

#include "target/cpu/gemm/gemm.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

class MatrixRows : public Rows {
 public:
  MatrixRows(const Simd& simd, const Matrix& layout, Ints offsets, int64_t depth)
      : simd_(simd), layout_(layout), offsets_(std::move(offsets)), depth_(depth) {}

  bool copies() const override { return !layout_.has_f32_rows(); }

  Matrix block(const void* buffer, int64_t batch, int64_t first, int64_t count,
               float* scratch) const override {
    const Matrix whole{layout_.first.at(buffer) + offsets_[batch], layout_.row_stride, layout_.column_stride};
    if (!copies()) return whole.from(first, 0);
    copy_block(simd_, whole.from(first, 0), count, depth_, scratch, depth_);
    return {scratch, depth_, 1};
  }

 private:
  const Simd& simd_;
  Matrix layout_;
  Ints offsets_;
  int64_t depth_;
};

class PatchRows : public Rows {
 public:
  PatchRows(const Simd& simd, const ConvProblem& problem, int64_t depth)
      : simd_(simd), x_(problem.x), channels_(problem.w.shape.back().value()), depth_(depth) {
    const Window& window = problem.conv.window;
    const Ints result = evaluate(problem.result_shape());
    for (int i = 0; i < window.rank(); ++i) {
      axes_[axes_.size() - window.rank() + i] = {.input = x_.shape[i + 1],
                                                 .output = result[i + 1],
                                                 .taps = problem.w.shape[i + 1].value(),
                                                 .step = window.strides[i],
                                                 .dilation = window.dilations[i],
                                                 .pad = window.pad_before[i].value(),
                                                 .stride = x_.strides[i + 1]};
    }
  }

  bool copies() const override { return true; }

  Matrix block(const void* buffer, int64_t group, int64_t first, int64_t count,
               float* scratch) const override {
    const auto& [d, h, w] = axes_;
    for (int64_t row = 0; row < count; ++row) {
      const int64_t pixel = first + row, line = pixel / w.output, plane = line / h.output;
      const Elements image = x_.in(buffer) + (plane / d.output * x_.strides[0] + group * channels_);
      float* out = scratch + row * depth_;
      for (int64_t i = 0; i < d.taps; ++i) {
        for (int64_t j = 0; j < h.taps; ++j, out += w.taps * channels_) {
          const int64_t z = d.position(plane % d.output, i), y = h.position(line % h.output, j);
          if (d.holds(z) && h.holds(y)) {
            copy_line(image + (z * d.stride + y * h.stride), pixel % w.output, out);
          } else {
            std::fill_n(out, w.taps * channels_, 0);
          }
        }
      }
    }
    return {scratch, depth_, 1};
  }

 private:
  struct Axis {
    int64_t input = 1, output = 1, taps = 1, step = 1, dilation = 1, pad = 0, stride = 0;

    int64_t position(int64_t at, int64_t tap) const { return at * step + tap * dilation - pad; }
    bool holds(int64_t position) const { return position >= 0 && position < input; }
  };

  /// The taps along the last axis, in one copy where they adjoin.
  void copy_line(Elements line, int64_t at, float* out) const {
    const Axis& w = axes_.back();
    if (w.dilation * w.stride == channels_ && w.holds(w.position(at, 0)) &&
        w.holds(w.position(at, w.taps - 1))) {
      return copy_elements(simd_, line + w.position(at, 0) * w.stride, out, w.taps * channels_);
    }
    for (int64_t tap = 0; tap < w.taps; ++tap, out += channels_) {
      if (w.holds(w.position(at, tap))) {
        copy_elements(simd_, line + w.position(at, tap) * w.stride, out, channels_);
      } else {
        std::fill_n(out, channels_, 0);
      }
    }
  }

  const Simd& simd_;
  StaticView x_;
  int64_t channels_, depth_;
  std::array<Axis, 3> axes_;
};

/// Where each matrix of a batch starts.
Ints batch_offsets(const StaticView& view) {
  Ints offsets = {view.offset};
  for (size_t axis = 0; axis + 2 < view.shape.size(); ++axis) {
    Ints finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis]; ++i) finer.push_back(offset + i * view.strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

Matrix last_axes(const StaticView& view) { return {view.type, view.strides.end()[-2], view.strides.back()}; }

Gemm as_gemm(const MatMulProblem& problem, const Simd& simd, PostOps post_ops) {
  const StaticView a(problem.a), b(problem.b);
  const Ints offsets = batch_offsets(a);
  return {.batches = std::ssize(offsets),
          .rows = a.shape.end()[-2],
          .depth = a.shape.back(),
          .columns = b.shape.back(),
          .left = std::make_unique<MatrixRows>(simd, last_axes(a), offsets, a.shape.back()),
          .right = last_axes(b),
          .right_offsets = batch_offsets(b),
          .right_is_constant = problem.b.is_constant,
          .side_by_side = false,
          .post_ops = std::move(post_ops)};
}

Gemm as_gemm(const ConvProblem& problem, const Simd& simd, PostOps post_ops) {
  const StaticView x(problem.x), w(problem.w);
  const Ints result = evaluate(problem.result_shape());
  const int64_t groups = problem.conv.groups, columns = w.shape[0] / groups;
  const int64_t depth = element_count(w.shape) / w.shape[0], channels = w.shape.back();
  Ints x_offsets, w_offsets;
  for (int64_t group = 0; group < groups; ++group) {
    x_offsets.push_back(x.offset + group * channels);
    w_offsets.push_back(w.offset + group * columns * depth);
  }
  // When each patch is one pixel and none is skipped, the image is the matrix.
  const Window& window = problem.conv.window;
  const bool pointwise = depth == channels && problem.x.is_dense() &&
                         std::equal(result.begin(), result.end() - 1, x.shape.begin()) &&
                         std::ranges::count(window.strides, 1) == window.rank();
  std::unique_ptr<Rows> left;
  if (pointwise) {
    left = std::make_unique<MatrixRows>(simd, Matrix{x.type, x.shape.back(), 1}, x_offsets, depth);
  } else {
    left = std::make_unique<PatchRows>(simd, problem, depth);
  }
  return {.batches = groups,
          .rows = element_count(result) / result.back(),
          .depth = depth,
          .columns = columns,
          .left = std::move(left),
          .right = {w.type, 1, depth},
          .right_offsets = w_offsets,
          .right_is_constant = problem.w.is_constant,
          .side_by_side = true,
          .post_ops = std::move(post_ops)};
}

Refusal refusal(const Problem& problem) {
  const auto* matmul = problem.as<MatMulProblem>();
  const auto* conv = problem.as<ConvProblem>();
  if (!matmul && !conv) return "not a contraction";
  if (!widens_to_f32(matmul ? matmul->a.dtype : conv->x.dtype)) return "not f32 or a narrow float";
  if (conv) {
    if (conv->conv.window.rank() > 3) return "more than three spatial axes";
    if (!conv->w.is_dense()) return "strided weights";
    if (conv->x.strides.back() != 1 && conv->x.shape.back() != 1) return "strided channels";
    if (conv->conv.groups > 1 && conv->w.shape.back() == 1) return "depthwise";
  }
  if (!post_ops_of(problem)) return "the epilogue is no chain of post-ops";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  PostOps post_ops = required_post_ops(problem);
  if (const auto* conv = problem.as<ConvProblem>()) {
    return make_gemm_launch(as_gemm(*conv, host.simd, std::move(post_ops)), host);
  }
  return make_gemm_launch(as_gemm(*problem.as<MatMulProblem>(), host.simd, std::move(post_ops)), host);
}

}  // namespace

const Method gemm_method = {"gemm", refusal, launch};

}  // namespace ferrule::cpu
