// 3x3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications.
//
// A tile of 6x6 pixels is transformed to 36 points. At each point the channels meet transformed weights in an
// ordinary product, and the 36 results are transformed to 4x4 pixels. A task is a block of tiles times a
// panel. Rounding errors are a few times those of a direct sum, and an infinity or NaN spoils its whole tile,
// so this is for fast math only.
#include <array>

#include "target/cpu/contraction_solver.hpp"
#include "target/cpu/gemm/epilogue.hpp"
#include "target/cpu/gemm/panels.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t points = 36, side = 4;
/// A block's points, before and after the products, stay in the second-level cache.
constexpr int64_t most_block_tiles = 24;
/// Transformed weights are four times as large. With fewer tiles to share them, or more channels, reading
/// them costs more than the multiplications saved.
constexpr int64_t least_tiles = 12, most_channel_pairs = 256 * 256;
/// With fewer channels the transforms outweigh the products.
constexpr int64_t least_channels = 32;

/// Three taps as a polynomial, at the six points, over the product of each one's distances from the others.
std::array<double, 6> taps_to_points(double g0, double g1, double g2) {
  constexpr double a = winograd_a, b = winograd_b, gap = a * a - b * b;
  const auto at = [&](double p, double distances) { return (g0 + p * g1 + p * p * g2) * (1 / distances); };
  return {at(0, a * a * b * b),    at(a, 2 * a * a * gap),   at(-a, 2 * a * a * gap),
          at(b, -2 * b * b * gap), at(-b, -2 * b * b * gap), g2};
}

/// The depth of `panels` is the points times the channels.
void transform_weights(const float* weights, const Panels& panels, float* packed) {
  const int64_t channels = panels.depth / points;
  for (int64_t column = 0; column < panels.columns; column += panels.simd.panel_width) {
    const int64_t width = panels.width(column);
    for (int64_t i = 0; i < channels * width; ++i) {
      const float* taps = weights + (column + i % width) * 9 * channels + i / width;
      std::array<double, 6> half[3];
      for (int64_t x = 0; x < 3; ++x) {
        half[x] = taps_to_points(taps[x * channels], taps[(3 + x) * channels], taps[(6 + x) * channels]);
      }
      float* out = packed + panels.start(column) + i;
      for (int y = 0; y < 6; ++y) {
        for (const double value : taps_to_points(half[0][y], half[1][y], half[2][y])) {
          *out = static_cast<float>(value);
          out += channels * width;
        }
      }
    }
  }
}

class WinogradLaunch : public Launch {
 public:
  WinogradLaunch(const ConvProblem& problem, const PostOps& post_ops, const Host& host)
      : simd_(host.simd),
        x_(problem.x),
        result_(evaluate(problem.result_shape())),
        pads_(evaluate(problem.conv.window.pad_before)),
        weight_offset_(problem.w.offset.value()),
        channels_(x_.shape[3]),
        down_(divide_up(result_[1], side)),
        across_(divide_up(result_[2], side)),
        panels_{simd_, points * channels_, result_[3]},
        epilogue_(post_ops, simd_),
        zeros_(channels_) {
    const int64_t tiles = result_[0] * down_ * across_;
    if (tiles < least_tiles) fail<Declined>("too few tiles");
    const int64_t threads =
        useful_threads(host, static_cast<double>(tiles * panels_.size()) / static_cast<double>(simd_.lanes));
    blocks_ = Blocks::balanced(tiles, most_block_tiles, least_tiles, panels_.count(), threads);
    const int64_t tasks = blocks_.count * panels_.count();
    // It is about three times as fast as a direct sum, which divides into many more tasks.
    if (3 * tasks < threads) fail<Declined>("too few tasks for the threads");
    // The extra line keeps the tiles' rows out of each other's cache sets.
    for (int64_t i = 0; i <= most_block_tiles; ++i) rows_.push_back(i * (panels_.depth + 16));

    Scratch scratch;
    inputs_ = scratch.reserve_floats(rows_.back());
    products_ = scratch.reserve_floats(most_block_tiles * points * simd_.panel_width);
    pixels_ = scratch.reserve_floats(most_block_tiles * side * side * simd_.panel_width);
    spare_ = scratch.reserve_floats(most_block_tiles * side * simd_.panel_width);

    shares_ = {tasks, std::min(threads, tasks), scratch.bytes()};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t task = begin; task < end; ++task) {
        const auto [first, count] = blocks_[task / panels_.count()];
        const int64_t column = task % panels_.count() * simd_.panel_width;
        for (int64_t i = 0; (task == begin || column == 0) && i < count; ++i) {
          transform_input(first + i, x_.in(arguments.inputs[0]).data<float>(),
                          floats_at(scratch, inputs_) + rows_[i]);
        }
        multiply(count, column, static_cast<const float*>(arguments.inputs[1]), scratch);
        finish(first, count, column, arguments, scratch);
      }
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }

  std::optional<Packing> packing(int input) const override {
    if (input != 1) return std::nullopt;
    return Packing{.key = format("Winograd panels of {} in {}x{} at {}", simd_.panel_width, channels_,
                                 panels_.columns, weight_offset_),
                   .bytes = byte_size(DType::F32, panels_.size()),
                   .pack = [panels = panels_, offset = weight_offset_](const Tensor& constant, void* packed) {
                     transform_weights(constant.data<float>() + offset, panels, static_cast<float*>(packed));
                   }};
  }

  std::string detail() const override { return format("{} tiles", blocks_.largest()); }

 private:
  /// A tile's image, and its first pixel in the result.
  struct Corner {
    int64_t image, y, x;
  };
  Corner corner_of(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * side, tile % across_ * side};
  }

  void transform_input(int64_t tile, const float* input, float* out) const {
    const Corner corner = corner_of(tile);
    const float* pixels[points];
    for (int64_t i = 0; i < points; ++i) {
      const int64_t y = corner.y + i / 6 - pads_[0], x = corner.x + i % 6 - pads_[1];
      const bool inside = y >= 0 && y < x_.shape[1] && x >= 0 && x < x_.shape[2];
      pixels[i] = inside ? input + corner.image * x_.strides[0] + y * x_.strides[1] + x * x_.strides[2]
                         : zeros_.data();
    }
    simd_.winograd_input(pixels, channels_, out);
  }

  void multiply(int64_t tiles, int64_t column, const float* weights, std::byte* scratch) const {
    const int64_t width = panels_.width(column), size = channels_ * width;
    for (int64_t point = 0; point < points; ++point) {
      const Run run{point * channels_, channels_};
      const float* piece = weights + panels_.start(column) + point * size;
      simd_.multiply({.a = floats_at(scratch, inputs_),
                      .rows = std::span(rows_).first(tiles),
                      .runs = {&run, 1},
                      .b = piece,
                      .columns = width,
                      .c = floats_at(scratch, products_) + point * width,
                      .c_stride = points * width,
                      .upcoming = piece + size,
                      .upcoming_bytes = size * int64_t{sizeof(float)}});
    }
  }

  /// Tiles that lie side by side make four lines of pixels, each of which is a block for the epilogue.
  void finish(int64_t first, int64_t count, int64_t column, const Arguments& arguments,
              std::byte* scratch) const {
    const int64_t width = panels_.width(column), height = result_[1], breadth = result_[2],
                  stride = result_[3];
    float* pixels = floats_at(scratch, pixels_);
    for (int64_t done = 0; done < count;) {
      const auto [image, y, x] = corner_of(first + done);
      const int64_t tiles = std::min(count - done, across_ - x / side), line = tiles * side * width;
      for (int64_t i = 0; i < tiles; ++i, ++done) {
        simd_.winograd_output(floats_at(scratch, products_) + done * points * width, width,
                              pixels + i * side * width, line);
      }
      for (int64_t i = 0; i < std::min(side, height - y); ++i) {
        const int64_t start = ((image * height + y + i) * breadth + x) * stride + column;
        const Block block{std::min(tiles * side, breadth - x), width, start, column, stride};
        epilogue_.apply(pixels + i * line, block, arguments, floats_at(scratch, spare_));
      }
    }
  }

  const Simd& simd_;
  StaticView x_;
  Ints result_, pads_;
  int64_t weight_offset_, channels_;
  /// Tiles in an image.
  int64_t down_, across_;
  Panels panels_;
  Epilogue epilogue_;
  std::vector<float> zeros_;
  Blocks blocks_;
  Ints rows_;
  /// Places in the scratch memory.
  int64_t inputs_, products_, pixels_, spare_;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  const auto* conv = problem.as<ConvProblem>();
  if (!problem.fast_math || conv->x.dtype != DType::F32) return "needs f32 and fast math";
  if (!conv->is_plain_forward()) return "not forward into a channels-last result";
  const View& w = conv->w;
  const Window& window = conv->conv.window;
  if (window.strides != Ints{1, 1} || window.dilations != Ints{1, 1} || w.shape[1] != 3 || w.shape[2] != 3 ||
      conv->conv.groups != 1) {
    return "not a plain 3x3 window";
  }
  if (!w.is_constant || !is_static(w.shape) || !w.is_dense() || conv->x.strides.back() != 1)
    return "strided or changing operands";
  const int64_t inputs = w.shape[3].value(), outputs = w.shape[0].value();
  if (inputs % 16 != 0 || outputs % 16 != 0) return "the channels do not fill whole vectors";
  if (std::min(inputs, outputs) < least_channels || inputs * outputs > most_channel_pairs) {
    return "too few or too many channels";
  }
  if (!post_ops_of(problem)) return "the epilogue is no chain of post-ops";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view /*configuration*/) {
  return std::make_unique<WinogradLaunch>(std::get<ConvProblem>(problem.work), required_post_ops(problem),
                                          host);
}

}  // namespace

const ContractionMethod winograd_method = {.conv_name = "ConvWinogradPanels",
                                           .refusal = refusal,
                                           .relative_time = [](const Problem&) { return 0.5; },
                                           .launch = launch};

}  // namespace ferrule::cpu
