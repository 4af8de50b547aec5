#include "target/cuda/gemm/launch.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/packing.hpp"

namespace ferrule::cuda::gemm {
namespace {

struct GemmLaunch final : Launch {
  /// A byte of one of the step's buffers.
  struct Place {
    int slot;
    int64_t offset;

    void* in(std::span<void* const> buffers) const { return static_cast<std::byte*>(buffers[slot]) + offset; }
  };

  GemmLaunch(const Gpu& gpu, std::shared_ptr<const Function> function, const Layout& layout,
             const Sizes& sizes)
      : gpu(gpu), function(std::move(function)), layout(layout), sizes(sizes) {}

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::TensorMapFields a = layout.a;
    a.address = Place{0, byte_size(sizes.dtype, sizes.offset)}.in(arguments.inputs);
    device::GemmParams p = layout.params;
    p.a = gpu.encode(a);
    p.b = static_cast<const char*>(arguments.inputs[1]);
    p.out = out.in(arguments.outputs);
    p.overlap = static_cast<int>(arguments.overlap);
    for (size_t i = 0; i < operands.size(); ++i) p.operands[i].data = operands[i].in(arguments.inputs);
    const LaunchShape shape = {.grid = {static_cast<unsigned>(layout.blocks), 1, 1},
                               .threads = static_cast<unsigned>(layout.tiling.shape.threads()),
                               .shared_bytes = static_cast<unsigned>(layout.shared_bytes),
                               .cluster = static_cast<unsigned>(layout.tiling.cluster())};
    function->launch(queue, shape, std::as_bytes(std::span(&p, 1)));
  }

  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(pack_weights(sizes, layout.groups_in_block)) : std::nullopt;
  }
  bool can_overlap() const override { return true; }
  bool uses_tf32() const override { return sizes.dtype == DType::F32; }
  std::string detail() const override { return to_string(layout.tiling); }

  const Gpu& gpu;
  std::shared_ptr<const Function> function;
  Layout layout;
  Sizes sizes;
  Place out = {};
  std::vector<Place> operands;
};

}  // namespace

KernelSource source_of(const Work& work, const device::GemmShape& shape) {
  SourceWriter out;
  out.line("struct Epilogue {}", work.epilogue.text);
  if (work.prologue) out.line("struct Prologue {}", work.prologue->text);
  out.line("constexpr GemmShape shape = {{{}, {}, {}, {}, Sharing({}), {}, {}, {}, {}, {}}};", shape.teams,
           shape.groups, shape.strips, shape.columns, static_cast<int>(shape.sharing), shape.is_light,
           shape.shifts_x, shape.shifts_y, shape.last_chunk_bytes, shape.parts);
  out.line("Gemm<{}, shape, {}, Epilogue, {}, {}>(p).run();", name_of(work.geometry.dtype),
           work.prologue ? "Prologue" : "void", units_ahead(work, shape), work.epilogue.store.lanes_text());
  return assemble({.family = "gemm",
                   .header = "gemm.cuh",
                   .parameter = ": GemmParams {}",
                   .threads = shape.threads(),
                   .min_blocks = shape.is_light ? 2 : 1,
                   .body = out.text()});
}

std::unique_ptr<Launch> make_launch(const Gpu& gpu, std::shared_ptr<const Function> function,
                                    const Work& work, const Layout& layout, const Bindings& bindings) {
  const auto value = [&](Dim size) { return size.evaluate(bindings); };
  const auto place = [&](const Access& access) {
    return GemmLaunch::Place{access.slot, value(access.offset) * byte_size(access.dtype)};
  };
  auto launch =
      std::make_unique<GemmLaunch>(gpu, std::move(function), layout, sizes_of(work.geometry, value));
  device::GemmParams& p = launch->layout.params;
  launch->out = place(work.epilogue.store);
  p.out_pitch = value(work.epilogue.store.pitch);
  std::vector<Access> loads = work.epilogue.loads;
  if (work.prologue) loads.insert(loads.end(), work.prologue->loads.begin(), work.prologue->loads.end());
  for (const Access& load : loads) {
    p.operands[launch->operands.size()] = {
        .pitch = value(load.pitch),
        .repeats = device::Divisor::of(value(load.repeats)),
        .period = device::Divisor::of(load.period == 0 ? INT32_MAX : value(load.period))};
    launch->operands.push_back(place(load));
  }
  return launch;
}

}  // namespace ferrule::cuda::gemm
