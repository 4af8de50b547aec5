#include "target/cuda/gemm/launch.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/packing.hpp"

namespace ferrule::cuda::gemm {
namespace {

struct GemmLaunch final : Launch {
  GemmLaunch(const Gpu& gpu, std::shared_ptr<const Function> function, const Layout& layout,
             const Sizes& sizes)
      : gpu(gpu), function(std::move(function)), layout(layout), sizes(sizes) {}

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::TensorMapFields a = layout.a;
    a.address = Place{0, byte_size(sizes.dtype, sizes.offset)}.in(arguments.inputs);
    device::GemmParams p = layout.params;
    p.a = gpu.encode(a);
    p.b = static_cast<const char*>(arguments.inputs[weights_slot]);
    p.other_weights = static_cast<const char*>(arguments.inputs[other_slot]);
    p.out = out.in(arguments.outputs);
    p.next_out = next_out.in(arguments.outputs);
    p.overlap = static_cast<int>(arguments.overlap);
    operands.fill(p.operands, arguments.inputs);
    const LaunchShape shape = {.grid = {static_cast<unsigned>(layout.blocks), 1, 1},
                               .threads = static_cast<unsigned>(layout.tiling.shape.threads()),
                               .shared_bytes = static_cast<unsigned>(layout.shared_bytes),
                               .cluster = static_cast<unsigned>(layout.tiling.cluster())};
    function->launch(queue, shape, std::as_bytes(std::span(&p, 1)));
  }

  std::optional<Packing> packing(int input) const override {
    if (input == weights_slot) return pack_weights(sizes, layout.groups_in_block);
    return input == other_slot ? other_weights : std::nullopt;
  }
  bool can_overlap() const override { return true; }
  bool uses_tf32() const override { return sizes.dtype == DType::F32; }
  std::string detail() const override { return to_string(layout.tiling); }

  const Gpu& gpu;
  std::shared_ptr<const Function> function;
  Layout layout;
  Sizes sizes;
  int weights_slot = 1, other_slot = 0;
  std::optional<Packing> other_weights;
  Place out, next_out;
  BoundOperands operands;
};

}  // namespace

KernelSource source_of(const Work& work, const device::GemmShape& shape) {
  SourceWriter out;
  out.line("struct Epilogue {}", work.epilogue.text);
  if (work.prologue) out.line("struct Prologue {}", work.prologue->text);
  if (work.next) out.line("struct Next {}", work.next->text);
  out.line("constexpr GemmShape shape = {{{}, {}, {}, {}, Sharing({}), {}, {}, {}, {}, {}, {}, {}}};",
           shape.teams, shape.groups, shape.strips, shape.columns, static_cast<int>(shape.sharing),
           shape.is_light, shape.shifts_x, shape.shifts_y, shape.last_chunk_bytes, shape.parts,
           shape.is_separable, shape.next_columns);
  out.line("Gemm<{}, shape, {}, Epilogue, {}, {}, {}>(p).run();", name_of(work.geometry.dtype),
           work.prologue ? "Prologue" : "void", units_ahead(work, shape), work.epilogue.store.lanes_text(),
           work.next ? "Next" : "void");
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
  auto launch =
      std::make_unique<GemmLaunch>(gpu, std::move(function), layout, sizes_of(work.geometry, value));
  device::GemmParams& p = launch->layout.params;
  launch->weights_slot = work.weights_slot, launch->other_slot = work.other_slot;
  launch->other_weights = work.other_weights;
  launch->out = work.epilogue.store.place(bindings), p.out_pitch = value(work.epilogue.store.pitch);
  launch->operands.add(work.epilogue, bindings);
  if (work.prologue) launch->operands.add(*work.prologue, bindings);
  if (work.next) {
    launch->operands.add(*work.next, bindings);
    launch->next_out = work.next->store.place(bindings), p.next_pitch = value(work.next->store.pitch);
  }
  return launch;
}

}  // namespace ferrule::cuda::gemm
