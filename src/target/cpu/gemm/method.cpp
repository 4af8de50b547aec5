// Matrix products and convolutions as a Gemm. A convolution's rows are its patches, read in place from the
// image.
#include "ops/builder.hpp"
#include "region/indexing.hpp"
#include "region/region_builder.hpp"
#include "target/cpu/contraction_solver.hpp"
#include "target/cpu/gemm/balanced.hpp"
#include "target/cpu/gemm/gemm.hpp"

namespace ferrule::cpu {
namespace {

/// The left operand as the micro-kernel needs it: f32, with any padding in memory, and with adjacent elements
/// along the last axis unless `keeps_planes`. Where the input is not so, `gemm` gets a region that makes such
/// a copy.
StaticView stage(Gemm& gemm, const View& view, const Dims& before, const Dims& after,
                 bool keeps_planes = false) {
  const auto is_zero = [](Dim pad) { return pad == 0; };
  if (view.dtype == DType::F32 && (view.strides.back() == 1 || view.shape.back() == 1 || keeps_planes) &&
      std::ranges::all_of(before, is_zero) && std::ranges::all_of(after, is_zero)) {
    return StaticView(view);
  }
  // Pads count from axis 1. An axis that only repeats the data is not copied out.
  Dims shape = view.shape, guards;
  for (int axis = 0; axis + 1 < view.rank(); ++axis) {
    if (axis > 0 && axis <= std::ssize(before)) {
      shape[axis] += before[axis - 1] + after[axis - 1];
    } else if (view.strides[axis] == 0) {
      shape[axis] = 1;
    }
  }
  Ints order = identity_permutation(view.rank());
  if (keeps_planes) std::rotate(order.begin() + 1, order.end() - 1, order.end());
  const View staged = {
      DType::F32, view.shape,
      permuted(View::dense({DType::F32, permuted(shape, order)}).strides, inverse_permutation(order))};

  const Dims point = point_in(shape);
  Dims source = point;
  for (size_t i = 0; i < before.size(); ++i) {
    source[i + 1] = point[i + 1] - before[i];
    require_within(guards, source[i + 1], view.shape[i + 1]);
  }
  RegionBuilder builder;
  const int element = builder.load(view.dtype, 0, view.offset + dot(source, view.strides), guards);
  builder.store(DType::F32, 0, dot(point, staged.strides), element);
  gemm.staging = Region{.outer = variables_among(permuted(point, order)), .body = builder.take_body()};
  return StaticView(staged);
}

Lattice batches_of(const StaticView& view) {
  return {{view.shape.begin(), view.shape.end() - 2},
          {view.strides.begin(), view.strides.end() - 2},
          view.offset};
}

Gemm as_gemm(const MatMulProblem& problem) {
  const StaticView b(problem.b);
  Gemm gemm{.right = {b.type, b.strides.end()[-2], b.strides.back()},
            .right_batches = batches_of(b),
            .right_is_constant = problem.b.is_constant,
            .depth = b.shape.end()[-2],
            .columns = b.shape.back(),
            .side_by_side = false};
  const StaticView a = stage(gemm, problem.a, {}, {});
  gemm.left_batches = batches_of(a);
  gemm.left_rows = {{a.shape.end()[-2]}, {a.strides.end()[-2]}};
  gemm.left_runs = {{0, gemm.depth}};
  return gemm;
}

/// The pixels of a convolution with one tap, through its prologue.
class PreparedRows final : public RowMaker {
 public:
  PreparedRows(const PreparedConvProblem& problem, const Simd& simd)
      : x_(problem.conv.x), prologue_(problem.prologue, problem.conv.x.shape.back(), simd) {}

  void make(int64_t /*first*/, std::span<const int64_t> offsets, std::span<void* const> inputs, float* rows,
            int64_t stride) const override {
    for (int64_t first = 0, end = 1, count = std::ssize(offsets); first < count; first = end++) {
      const int64_t step = end < count ? offsets[end] - offsets[first] : 0;
      while (end < count && offsets[end] - offsets[end - 1] == step) ++end;
      prologue_.apply({x_.in(inputs[0]).data<float>() + offsets[first], step}, {end - first, x_.shape.back()},
                      inputs, {rows + first * stride, stride});
    }
  }

 private:
  StaticView x_;
  Epilogue prologue_;
};

Refusal refusal(const Problem& problem) {
  const ConvProblem* conv = conv_in(problem);
  const View& x = conv ? conv->x : product_in(problem)->a;
  if (!widens_to_f32(x.dtype)) return "not f32 or a narrow float";
  if (conv && (conv->direction != Direction::Forward || !writes_rows(*conv)))
    return "not forward into a channels-last result";
  if (conv && !conv->w.is_dense()) return "strided weights";
  const auto* prepared = problem.as<PreparedConvProblem>();
  // Fusion must not shape a step that oneDNN, which may have instructions for the type, could no longer take.
  if (x.dtype != DType::F32 && (prepared || !post_ops_of(problem) || (conv && !conv->is_plain_forward())))
    return "fuses less in narrow floats";
  if (prepared && (x.strides.back() != 1 || !Epilogue::can_run(prepared->prologue, x.shape.back())))
    return "cannot fuse this prologue";
  return Epilogue::refusal(problem);
}

bool is_paired(const Problem& problem) {
  const ConvProblem* conv = conv_in(problem);
  const View& weights = conv ? conv->w : product_in(problem)->b;
  const int64_t columns = typical(conv ? weights.shape[0] : weights.shape.back());
  return problem.fast_math && weights.is_constant && weights.dtype == DType::F32 &&
         (conv ? conv->conv.groups == 1 : weights.rank() == 2) && columns > 0 &&
         BalancedPanels::pays(supported_simd().front(), typical(product(weights.shape)) / columns, columns);
}

/// On plain f32 products the micro-kernel is as fast as oneDNN or faster, and has no code to generate and no
/// weights to pack again when the sizes change. On the rest it is a little behind, unless it pairs.
double relative_time(const Problem& problem) {
  const ConvProblem* conv = conv_in(problem);
  const bool is_plain =
      !conv || (conv->conv.groups == 1 && product(conv->w.shape) == conv->w.shape[0] * conv->w.shape.back());
  if (is_paired(problem)) return supported_simd().front().pairing->relative_time + (is_plain ? 0 : 0.05);
  return is_plain && (conv ? conv->x : problem.as<MatMulProblem>()->a).dtype == DType::F32 ? 1 : 1.15;
}

/// Besides the default. The first two are the likeliest to beat it.
constexpr Blocking blockings[] = {{72, 384},  {144, 768}, {288, 384}, {144, 192}, {72, 768},
                                  {288, 768}, {48, 1536}, {72, 192},  {288, 192}};

std::string name_of(const Blocking& blocking) {
  return format("rows {} depth {}", blocking.rows, blocking.depth);
}

std::vector<std::string> configurations(const Problem& /*problem*/, Effort effort) {
  std::vector<std::string> names;
  for (const Blocking& blocking : blockings) names.push_back(name_of(blocking));
  if (effort != Effort::Tune) names.resize(2);
  return names;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view configuration) {
  const ConvProblem* conv = conv_in(problem);
  Gemm gemm = conv ? cpu::as_gemm(*conv) : as_gemm(std::get<MatMulProblem>(problem.work));
  for (const Blocking& blocking : blockings) {
    if (!configuration.empty() && configuration == name_of(blocking)) gemm.blocking = blocking;
  }
  gemm.fast_math = problem.fast_math;
  if (const auto* prepared = problem.as<PreparedConvProblem>())
    gemm.maker = std::make_shared<PreparedRows>(*prepared, host.simd);
  return make_gemm_launch(std::move(gemm), Epilogue::of(problem, host.simd), host);
}

}  // namespace

Gemm as_gemm(const ConvProblem& problem) {
  const StaticView w(problem.w);
  const Window& window = problem.conv.window;
  const int64_t channels = w.shape.back();
  // Groups of one channel in and one out share a product, since each alone would fill one lane.
  const bool depthwise = channels == 1 && problem.conv.groups == w.shape[0];
  const int64_t groups = depthwise ? 1 : problem.conv.groups, columns = w.shape[0] / groups;
  const int64_t depth = element_count(w.shape) / w.shape[0];
  Gemm gemm{.depthwise = depthwise,
            .right = {w.type, 1, depth},
            .right_batches = {{groups}, {columns * depth}, w.offset},
            .right_is_constant = problem.w.is_constant,
            .depth = depth,
            .columns = columns,
            .side_by_side = true};
  // The few planes of a model's input image are read as they lie, which spares transposing them.
  const bool keeps_planes =
      !depthwise && groups == 1 && channels > 1 && channels <= 4 && problem.x.strides.back() != 1;
  const StaticView x = stage(gemm, problem.x, window.pad_before, window.pad_after, keeps_planes);
  gemm.left_batches = {{groups}, {channels}, x.offset};

  const Ints result = evaluate(problem.result_shape());
  gemm.left_rows = {{result.begin(), result.end() - 1}, {x.strides[0]}};
  Lattice taps{{w.shape.begin() + 1, w.shape.end() - 1}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    gemm.left_rows.strides.push_back(x.strides[axis + 1] * window.strides[axis]);
    taps.strides.push_back(x.strides[axis + 1] * window.dilations[axis]);
  }
  std::vector<Run>& runs = gemm.left_runs;
  if (keeps_planes) taps.extents.push_back(channels), taps.strides.push_back(x.strides.back());
  for (int64_t tap = 0; tap < taps.size(); ++tap) {
    if (depthwise || runs.empty() || runs.back().offset + runs.back().length != taps[tap])
      runs.push_back({taps[tap], 0});
    runs.back().length += keeps_planes ? 1 : channels;
  }
  return gemm;
}

const ContractionMethod gemm_method = {.product_name = "gemm",
                                       .conv_name = "ConvImplicitGemmPanels",
                                       .refusal = refusal,
                                       .relative_time = relative_time,
                                       .launch = launch,
                                       .configurations = configurations,
                                       .takes_prologues = true};

}  // namespace ferrule::cpu
