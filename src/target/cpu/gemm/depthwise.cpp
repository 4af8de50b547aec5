// Depthwise convolutions, a line of pixels at a time: alone, or as the rows of the pointwise one that
// follows.
#include "target/cpu/contraction_solver.hpp"
#include "target/cpu/gemm/gemm.hpp"
#include "target/cpu/plane.hpp"

namespace ferrule::cpu {
namespace {

/// The taps of one result that fall within the image.
Stretch taps_within(const Plane::Axis& axis, int64_t result) {
  const int64_t start = result * axis.stride - axis.pad;
  const auto taps_before = [&](int64_t end) {
    return std::clamp<int64_t>(divide_up(end - start, axis.dilation), 0, axis.taps);
  };
  return {result, result + 1, taps_before(0), taps_before(axis.size) - taps_before(0)};
}

bool slides(const Plane::Axis& axis) {
  const int64_t first_middle = axis.taps / 2 - axis.pad,
                last_middle = first_middle + (axis.results - 1) * axis.stride;
  return (axis.taps == 3 || axis.taps == 5 || axis.taps == 7) && axis.dilation == 1 && axis.stride <= 2 &&
         axis.pitch != 0 && first_middle >= 0 && last_middle < axis.size;
}

class DepthwiseRows final : public RowMaker {
 public:
  DepthwiseRows(const ConvProblem& problem, const Simd& simd)
      : simd_(simd),
        plane_(problem),
        weight_offset_(problem.w.offset.value()),
        epilogue_(problem.epilogue, plane_.groups, simd) {
    for (int64_t x = 0; x < plane_.x.results; ++x) {
      const Stretch next = taps_within(plane_.x, x);
      const bool continues =
          x > 0 && stretches_.back().first_tap == next.first_tap && stretches_.back().taps == next.taps;
      (continues ? stretches_.back() : stretches_.emplace_back(next)).end = x + 1;
    }
  }

  void make(int64_t first, std::span<const int64_t> offsets, std::span<void* const> inputs, float* rows,
            int64_t stride) const override {
    sum(first, first + std::ssize(offsets), inputs, {rows, stride});
  }

  /// `place` is that of pixel `first`.
  void sum(int64_t first, int64_t end, std::span<void* const> inputs, Place place) const {
    const Plane::Axis &y = plane_.y, &x = plane_.x;
    for (int64_t pixel = first; pixel < end;) {
      const int64_t line = pixel / x.results, start = pixel % x.results,
                    count = std::min(end - pixel, x.results - start);
      const Stretch lines = taps_within(y, line % y.results);
      const int64_t top = lines.first * y.stride - y.pad + lines.first_tap * y.dilation;
      const LineSums sums = {
          .x = static_cast<const float*>(inputs[0]),
          .origin = plane_.offset + line / y.results * plane_.image_pitch + top * y.pitch - x.pad * x.pitch,
          .pixel_stride = x.stride * x.pitch,
          .tap_stride = x.dilation * x.pitch,
          .line_stride = y.dilation * y.pitch,
          .weights = static_cast<const float*>(inputs[1]) + lines.first_tap * x.taps * simd_.panel_width,
          .all_taps = plane_.taps(),
          .lines = lines.taps,
          .taps = x.taps,
          .slides = slides(x),
          .image = {x.pad, x.size},
          .stretches = stretches_,
          .first = start,
          .end = start + count,
          .channels = plane_.groups};
      const Place part = {place.first + (pixel - first) * place.stride, place.stride};
      epilogue_.finish({part.first.data<float>(), part.stride}, {count, plane_.groups, pixel}, inputs, part,
                       [&](const Finish& finish) { simd_.sum_line(sums, finish); });
      pixel += count;
    }
  }

  /// [strips of channels, taps, the width of a panel].
  Packing packing() const {
    const int64_t channels = plane_.groups, taps = plane_.taps(), width = simd_.panel_width;
    return {
        .key = format("strips of {} in {} filters of {} taps at {}", width, channels, taps, weight_offset_),
        .bytes = byte_size(DType::F32, round_up(channels, width) * taps),
        .pack = [=, &simd = simd_, offset = weight_offset_](const Tensor& constant, void* packed) {
          for (int64_t channel = 0; channel < channels; channel += width) {
            copy_block(simd, {constant.data<float>() + offset + channel * taps, 1, taps}, taps,
                       std::min(width, channels - channel), static_cast<float*>(packed) + channel * taps,
                       width);
          }
        }};
  }

  const Plane& plane() const { return plane_; }
  const Epilogue& epilogue() const { return epilogue_; }

 private:
  const Simd& simd_;
  Plane plane_;
  int64_t weight_offset_;
  Epilogue epilogue_;
  std::vector<Stretch> stretches_;
};

class DepthwiseLaunch final : public Launch {
 public:
  DepthwiseLaunch(const ConvProblem& problem, const Host& host) : rows_(problem, host.simd) {
    const Plane& plane = rows_.plane();
    const auto cycles =
        static_cast<double>(plane.pixels() * plane.taps() * divide_up(plane.groups, host.simd.lanes));
    shares_ = {plane.pixels(), std::min(useful_threads(host, 2 * cycles), plane.pixels())};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(nullptr, [&](int64_t first, int64_t end, std::byte* /*scratch*/) {
      rows_.sum(first, end, arguments.inputs, rows_.epilogue().place_of({.row = first}, arguments));
    });
  }

  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(rows_.packing()) : std::nullopt;
  }

 private:
  DepthwiseRows rows_;
  Shares shares_;
};

class SeparableLaunch final : public Launch {
 public:
  SeparableLaunch(const SeparableProblem& problem, bool fast_math, const Host& host)
      : rows_(std::make_shared<DepthwiseRows>(problem.first, host.simd)) {
    Gemm gemm = as_gemm(problem.second);
    gemm.maker = rows_;
    gemm.fast_math = fast_math;
    gemm.right_slot = problem.slot_of(1);
    product_ = make_gemm_launch(std::move(gemm), Epilogue::of({problem.second}, host.simd), host);
  }

  void issue(Queue& queue, const Arguments& arguments) const override { product_->issue(queue, arguments); }
  int64_t workspace_bytes() const override { return product_->workspace_bytes(); }
  std::optional<Packing> packing(int input) const override {
    return input == 1 ? rows_->packing() : product_->packing(input);
  }
  std::string detail() const override { return product_->detail(); }

 private:
  std::shared_ptr<const DepthwiseRows> rows_;
  std::unique_ptr<Launch> product_;
};

Refusal refusal(const Problem& problem) {
  const ConvProblem& conv = *problem.as<ConvProblem>();
  if (!conv.is_depthwise() || conv.w.shape[0] != conv.conv.groups) return "not one filter for each channel";
  if (conv.epilogue.body.back().dtype != DType::F32) return "stores only f32";
  const Refusal reason = Plane::refusal(conv);
  return reason ? reason : Epilogue::refusal(problem);
}

Refusal separable_refusal(const Problem& problem) {
  // With fewer, threads share a block's columns, and each would make all its rows.
  constexpr int64_t fewest_pixels = 196;
  const auto* pair = problem.as<SeparableProblem>();
  if (pair == nullptr) return "not a separable convolution";
  if (const Refusal reason = refusal({pair->first})) return reason;
  if (Plane(pair->first).pixels() < fewest_pixels) return "too few pixels";
  return gemm_method.refusal({pair->second});
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view /*configuration*/) {
  return std::make_unique<DepthwiseLaunch>(*problem.as<ConvProblem>(), host);
}

std::unique_ptr<Launch> separable_launch(const Problem& problem, const Host& host) {
  return std::make_unique<SeparableLaunch>(*problem.as<SeparableProblem>(), problem.fast_math, host);
}

}  // namespace

const ContractionMethod depthwise_method = {.conv_name = "ConvDirectLines",
                                            .refusal = refusal,
                                            .relative_time = [](const Problem&) { return 0.8; },
                                            .launch = launch};
const Method separable_method = {"separable", separable_refusal, separable_launch};

}  // namespace ferrule::cpu
