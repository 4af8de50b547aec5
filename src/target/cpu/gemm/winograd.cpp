// Convolutions by Winograd's method: with tiles of 4x4 results, a 3x3 window needs a quarter of the
// multiplications.
//
// A tile's pixels are transformed to as many points. At each point the channels meet transformed weights in
// an ordinary product, and the products are transformed to the tile's results. A task is a block of tiles
// times a panel of one slab. Rounding errors are a few times those of a direct sum, and an infinity or NaN
// spoils its whole tile and slab, so this is for fast math only.
#include <array>

#include "target/cpu/contraction_solver.hpp"
#include "target/cpu/gemm/epilogue.hpp"
#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/gemm/winograd_plan.hpp"
#include "target/cpu/prefetcher.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t most_points = 36, least_tiles = 6;

/// A slab's panels follow each other. Each is [points, channels, width] if it is transformed ahead, and else
/// [channels, vectors, taps, lanes].
struct Weights {
  WinogradPlan plan;
  Panels panels;
  int64_t offset;

  Weights(const WinogradPlan& plan, const Simd& simd, int64_t offset)
      : plan(plan),
        panels{simd, plan.channels * (plan.transforms_ahead ? plan.points : plan.plane.taps()), plan.filters},
        offset(offset) {}

  int64_t start(int64_t slab, int64_t column) const { return slab * panels.size() + panels.start(column); }

  void pack(const float* constant, float* packed) const {
    std::vector<float> taps(
        plan.transforms_ahead ? plan.channels * plan.plane.taps() * panels.simd.panel_width : 0);
    for (int64_t slab = 0; slab < plan.slabs; ++slab) {
      for (int64_t column = 0; column < plan.filters; column += panels.simd.panel_width) {
        float* const panel = packed + start(slab, column);
        gather_taps(constant + offset, slab, column, plan.transforms_ahead ? taps.data() : panel);
        const int64_t size = plan.channels * panels.width(column);
        for (int line = 0; plan.transforms_ahead && line < plan.form->y.points; ++line)
          plan.form->transform_weights(taps.data(), size / plan.lanes, line,
                                       panel + int64_t{line} * plan.form->x.points * size, size);
      }
    }
  }

  void gather_taps(const float* filters, int64_t slab, int64_t column, float* to) const {
    const Plane& plane = plan.plane;
    const int64_t lanes = plan.lanes, taps = plane.taps(), channel_stride = panels.width(column) * taps;
    std::fill_n(to, plan.channels * channel_stride, 0);
    // A few channels at a time, whose lines stay in the first-level cache while they fill.
    constexpr int64_t band = 16;
    for (int64_t first = 0; first < plane.channels; first += band) {
      for (int64_t i = 0; i < panels.used(column); ++i) {
        const float* filter = filters + (slab * plan.filters + column + i) * taps * plane.channels;
        float* own = to + (column + i) / plane.filters * plane.channels * channel_stride +
                     i / lanes * taps * lanes + i % lanes;
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t c = first; c < std::min(first + band, plane.channels); ++c)
            own[c * channel_stride + tap * lanes] = filter[tap * plane.channels + c];
        }
      }
    }
  }
};

class WinogradLaunch : public Launch {
 public:
  WinogradLaunch(const Problem& problem, const WinogradPlan& plan, const Host& host)
      : simd_(host.simd),
        weights_(plan, simd_, conv_in(problem)->w.offset.value()),
        piece_channels_(even_piece(plan.channels, plan.transforms_ahead ? 256 : 64, 16)),
        epilogue_(Epilogue::of(problem, simd_)),
        zeros_(plan.channels) {
    const int64_t panels = plan.slabs * weights_.panels.count(), width = weights_.panels.width(0);
    const double products = static_cast<double>(plan.tiles * plan.points) *
                            static_cast<double>(plan.slabs * plan.channels * plan.filters);
    const int64_t threads = useful_threads(host, products / static_cast<double>(simd_.lanes));
    // Each block transforms the weights anew, so it needs more tiles to be worth it.
    blocks_ = Blocks::balanced(plan.tiles, plan.most_tiles,
                               plan.transforms_ahead ? least_tiles : 2 * least_tiles, panels, threads);
    const int64_t tasks = blocks_.count * panels, tiles = blocks_.largest();
    // It is at most four times as fast as a direct sum, which divides into many more tasks.
    if (4 * tasks < threads) fail<Declined>("too few tasks for the threads");

    // An odd number of cache lines keeps the points out of each other's cache sets.
    const auto spaced = [](int64_t floats) { return round_up(floats, 16) | 16; };
    vector_stride_ = tiles * simd_.lanes;
    input_stride_ = spaced(divide_up(plan.channels, simd_.lanes) * vector_stride_);
    product_stride_ = spaced(tiles * width);
    weight_stride_ = spaced(piece_channels_ * width);
    Scratch scratch;
    inputs_ = scratch.reserve_floats(plan.points * input_stride_);
    products_ = scratch.reserve_floats(plan.points * product_stride_);
    line_of_weights_ = scratch.reserve_floats(form_.x.points * weight_stride_);
    pixels_ = scratch.reserve_floats(tiles * form_.y.results() * form_.x.results() * width);
    shares_ = {tasks, std::min(threads, tasks), scratch.bytes()};
    for (int64_t i = 0; i < plan.points; ++i)
      pixel_offsets_.at(i) = i / form_.x.points * plane_.y.pitch + i % form_.x.points * plane_.x.pitch;
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      const auto* input = static_cast<const float*>(arguments.inputs[0]);
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        if (index == begin || task.column == 0) transform_inputs(task, input, scratch);
        Prefetcher upcoming;
        list_results(task, arguments, upcoming);
        if (index + 1 < end && task_at(index + 1).column == 0)
          list_pixels(task_at(index + 1), input, upcoming);
        multiply(task, static_cast<const float*>(arguments.inputs[1]), upcoming, scratch);
        finish(task, arguments, scratch);
      }
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }

  std::optional<Packing> packing(int input) const override {
    if (input != 1) return std::nullopt;
    return Packing{
        .key = format("Winograd panels of {} for {}, {} groups of {}x{}x{} at {}", simd_.panel_width,
                      plan_.transforms_ahead ? plan_.name() : "any tiles", plane_.groups, plane_.filters,
                      plane_.taps(), plane_.channels, weights_.offset),
        .bytes = byte_size(DType::F32, plan_.slabs * weights_.panels.size()),
        .pack = [weights = weights_](const Tensor& constant, void* packed) {
          weights.pack(constant.data<float>(), static_cast<float*>(packed));
        }};
  }

  std::string detail() const override { return format("{} tiles of {}", blocks_.largest(), plan_.name()); }

 private:
  struct Task {
    int64_t first, count, slab, column;
  };

  Task task_at(int64_t index) const {
    const int64_t panels = weights_.panels.count();
    const auto [first, count] = blocks_[index / panels / plan_.slabs];
    return {first, count, index / panels % plan_.slabs, index % panels * simd_.panel_width};
  }

  /// Some of a task's tiles that lie side by side: their image, and the first one's first result.
  struct Strip {
    int64_t image, y, x, tiles;
  };
  Strip strip_at(const Task& task, int64_t done) const {
    const int64_t tile = task.first + done, line = tile / plan_.across, place = tile % plan_.across;
    return {line / plan_.down, line % plan_.down * form_.y.results(), place * form_.x.results(),
            std::min(task.count - done, plan_.across - place)};
  }

  void list_pixels(const Task& task, const float* input, Prefetcher& upcoming) const {
    const Plane::Axis &down = plane_.y, &along = plane_.x;
    for (int64_t done = 0; done < task.count;) {
      const auto [image, y, x, tiles] = strip_at(task, done);
      const int64_t left = std::max<int64_t>(x - along.pad, 0);
      const int64_t right =
          std::min(x - along.pad + tiles * form_.x.results() + form_.x.taps - 1, along.size);
      const float* start = input + plane_.offset + image * plane_.image_pitch + task.slab * plan_.channels;
      // The strip above has listed the lines that the two share.
      const int64_t top = y - down.pad, first = done >= plan_.across && y > 0 ? top + form_.y.taps - 1 : top;
      for (int64_t line = std::max<int64_t>(first, 0); line < std::min(top + form_.y.points, down.size);
           ++line)
        upcoming.add(start + line * down.pitch + left * along.pitch, right - left, plan_.channels,
                     along.pitch);
      done += tiles;
    }
  }

  /// Calls `visit(block, line)` for each line of results that a strip makes.
  void for_each_line(const Task& task, const Strip& strip, const auto& visit) const {
    const int64_t height = plane_.y.results, breadth = plane_.x.results;
    for (int64_t i = 0; i < std::min<int64_t>(form_.y.results(), height - strip.y); ++i) {
      visit(Block{std::min(strip.tiles * form_.x.results(), breadth - strip.x),
                  weights_.panels.used(task.column), (strip.image * height + strip.y + i) * breadth + strip.x,
                  task.slab * plan_.filters + task.column},
            i);
    }
  }

  void list_results(const Task& task, const Arguments& arguments, Prefetcher& upcoming) const {
    for (int64_t done = 0; done < task.count;) {
      const Strip strip = strip_at(task, done);
      for_each_line(task, strip, [&](const Block& block, int64_t /*line*/) {
        const Place place = epilogue_.place_of(block, arguments);
        if (place.first.dtype() == DType::F32)
          upcoming.add(place.first.data<float>(), block.rows, block.columns, place.stride);
      });
      done += strip.tiles;
    }
  }

  void transform_inputs(const Task& task, const float* input, std::byte* scratch) const {
    const Plane::Axis &down = plane_.y, &along = plane_.x;
    std::array<const float*, most_points> pixels;
    for (int64_t done = 0; done < task.count;) {
      const Strip strip = strip_at(task, done);
      const int64_t top = strip.y - down.pad;
      const int64_t line =
          plane_.offset + strip.image * plane_.image_pitch + top * down.pitch + task.slab * plan_.channels;
      for (int64_t i = 0, left = strip.x - along.pad; i < strip.tiles;
           ++i, ++done, left += form_.x.results()) {
        const int64_t corner = line + left * along.pitch;
        if (top >= 0 && top + form_.y.points <= down.size && left >= 0 &&
            left + form_.x.points <= along.size) {
          std::ranges::transform(pixel_offsets_, pixels.begin(),
                                 [&](int64_t offset) { return input + corner + offset; });
        } else {
          for (int64_t y = top, point = 0; y < top + form_.y.points; ++y) {
            for (int64_t x = left; x < left + form_.x.points; ++x, ++point) {
              const bool is_inside = y >= 0 && y < down.size && x >= 0 && x < along.size;
              pixels[point] = is_inside ? input + (corner + pixel_offsets_[point]) : zeros_.data();
            }
          }
        }
        form_.transform_input(pixels.data(), plan_.channels, floats_at(scratch, inputs_) + done * simd_.lanes,
                              input_stride_, vector_stride_);
      }
    }
  }

  void multiply(const Task& task, const float* packed, Prefetcher& upcoming, std::byte* scratch) const {
    const int64_t width = weights_.panels.width(task.column), size = plan_.channels * width;
    const float* panel = packed + weights_.start(task.slab, task.column);
    float* const transformed = floats_at(scratch, line_of_weights_);
    const int64_t tiles = blocks_.largest();
    // In a product's steps, the cache is brought what the next point or piece will read.
    const int64_t steps = divide_up(task.count * width, 6 * simd_.panel_width);
    const int64_t floats_ahead =
        plan_.transforms_ahead ? width : divide_up(width * plane_.taps(), plan_.points);
    const int64_t upcoming_step =
        std::min<int64_t>(divide_up(floats_ahead * int64_t{sizeof(float)}, steps), 64);
    const int64_t lines_at_once =
        divide_up(upcoming.lines(), plan_.points * divide_up(plan_.channels, piece_channels_));
    for (int64_t channel = 0; channel < plan_.channels; channel += piece_channels_) {
      const int64_t depth = std::min(piece_channels_, plan_.channels - channel);
      const float* piece = panel + channel * width * (plan_.transforms_ahead ? 1 : plane_.taps());
      for (int line = 0, point = 0; line < form_.y.points; ++line) {
        if (!plan_.transforms_ahead)
          form_.transform_weights(piece, depth * width / simd_.lanes, line, transformed, weight_stride_);
        for (int x = 0; x < form_.x.points; ++x, ++point) {
          upcoming.fetch(lines_at_once);
          simd_.multiply_points(
              {.inputs = floats_at(scratch, inputs_) + point * input_stride_ + channel * tiles,
               .weights = plan_.transforms_ahead ? piece + point * size : transformed + x * weight_stride_,
               .products = floats_at(scratch, products_) + point * product_stride_,
               .vector_stride = vector_stride_,
               .tiles = task.count,
               .depth = depth,
               .width = width,
               .adds = channel > 0,
               .upcoming =
                   piece + (plan_.transforms_ahead ? (point + 1) * size
                                                   : depth * (width * plane_.taps() + point * floats_ahead)),
               .upcoming_step = upcoming_step});
        }
      }
    }
  }

  void finish(const Task& task, const Arguments& arguments, std::byte* scratch) const {
    const int64_t width = weights_.panels.width(task.column), tile_stride = form_.x.results() * width;
    float* const pixels = floats_at(scratch, pixels_);
    for (int64_t done = 0; done < task.count;) {
      const Strip strip = strip_at(task, done);
      const int64_t line_stride = strip.tiles * tile_stride;
      for (int64_t i = 0; i < strip.tiles; ++i, ++done)
        form_.transform_output(floats_at(scratch, products_) + done * width, product_stride_, width,
                               pixels + i * tile_stride, line_stride);
      for_each_line(task, strip, [&](const Block& block, int64_t line) {
        epilogue_.apply({pixels + line * line_stride, width}, block, arguments.inputs,
                        epilogue_.place_of(block, arguments));
      });
    }
  }

  const Simd& simd_;
  Weights weights_;
  const WinogradPlan& plan_ = weights_.plan;
  const Plane& plane_ = plan_.plane;
  const Winograd& form_ = *plan_.form;
  /// The depth of one product, which is whole vectors.
  int64_t piece_channels_;
  Epilogue epilogue_;
  std::vector<float> zeros_;
  std::array<int64_t, most_points> pixel_offsets_ = {};
  Blocks blocks_;
  /// Between vectors of the inputs' channels, and between the points of inputs, products and weights.
  int64_t vector_stride_, input_stride_, product_stride_, weight_stride_;
  /// Places in the scratch memory.
  int64_t inputs_, products_, line_of_weights_, pixels_;
  Shares shares_;
};

/// Quickest first.
std::vector<WinogradPlan> plans_for(const Problem& problem, const Simd& simd = supported_simd().front()) {
  const Plane plane(*conv_in(problem));
  std::vector<WinogradPlan> plans;
  for (const Winograd& form : simd.winograd_forms) {
    if (WinogradPlan::suits(plane, form)) plans.emplace_back(plane, form, simd.lanes);
  }
  std::ranges::stable_sort(plans, {}, &WinogradPlan::relative_time);
  return plans;
}

Refusal refusal(const Problem& problem) {
  const ConvProblem& conv = *conv_in(problem);
  if (!problem.fast_math) return "needs fast math";
  if (const Refusal reason = Plane::refusal(conv)) return reason;
  if (conv.is_depthwise() || plans_for(problem).empty())
    return "not a plain window of 3x3, 5x5, or a line of 3 or 7";
  return Epilogue::refusal(problem);
}

double relative_time(const Problem& problem) { return plans_for(problem).front().relative_time(); }

std::vector<std::string> configurations(const Problem& problem, Effort /*effort*/) {
  const std::vector<WinogradPlan> plans = plans_for(problem);
  return plans.size() > 1 ? std::vector{plans[1].name()} : std::vector<std::string>();
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view configuration) {
  const std::vector<WinogradPlan> plans = plans_for(problem, host.simd);
  const auto chosen =
      configuration.empty() ? plans.begin() : std::ranges::find(plans, configuration, &WinogradPlan::name);
  return std::make_unique<WinogradLaunch>(problem, *chosen, host);
}

}  // namespace

const ContractionMethod winograd_method = {.conv_name = "ConvWinogradPanels",
                                           .refusal = refusal,
                                           .relative_time = relative_time,
                                           .launch = launch,
                                           .configurations = configurations};

}  // namespace ferrule::cpu
