// Products and convolutions of 8-bit integers with constant weights. A task is a block of rows times one
// panel, over the whole depth, and is finished while its sums are in the first-level cache.
#include <cstring>

#include "base/byte_types.hpp"
#include "target/cpu/bytes/epilogue.hpp"
#include "target/cpu/bytes/panels.hpp"
#include "target/cpu/contraction_solver.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t most_rows = 96, least_rows = 24, widest_panel = 64;
constexpr std::string_view without_vnni = "without VNNI";

/// A ByteEpilogue's operand, in numbers.
class Source {
 public:
  Source(const ByteEpilogue::Operand& operand)
      : literal_(operand.literal) {  // NOLINT(google-explicit-constructor)
    if (!operand.access) return;
    slot_ = operand.access->slot, type_ = {operand.access->dtype, nullptr};
    offset_ = operand.access->offset.value(), pitch_ = operand.access->pitch.value();
    is_along_row_ = operand.access->is_along_row;
  }

  int64_t pitch() const { return pitch_; }

  Elements at(const Block& block, std::span<void* const> buffers) const {
    if (slot_ < 0) return nullptr;
    return type_.at(buffers[slot_]) + (offset_ + block.row * pitch_ + (is_along_row_ ? block.column : 0));
  }

  /// Its values in the block's first row, readable for a whole panel.
  template <class T>
  const T* row(const Block& block, std::span<void* const> buffers, T (&spare)[widest_panel]) const {
    const T* const first = at(block, buffers).data<T>();
    if (is_along_row_ && block.columns == widest_panel) return first;
    std::ranges::fill(spare, first ? *first : static_cast<T>(literal_));
    if (is_along_row_) std::copy_n(first, block.columns, spare);
    return spare;
  }

 private:
  int slot_ = -1;
  Elements type_ = nullptr;
  int64_t offset_ = 0, pitch_ = 0;
  bool is_along_row_ = false;
  double literal_;
};

class BytesLaunch : public Launch {
 public:
  BytesLaunch(const Problem& problem, const ByteEpilogue& epilogue, const Host& host,
              const ByteKernels& kernels)
      : kernels_(kernels),
        patches_(problem),
        panels_(problem, patches_, host.simd),
        addends_(epilogue.addends.begin(), epilogue.addends.end()),
        scale_(epilogue.scale),
        bias_(epilogue.bias),
        residual_(epilogue.residual),
        output_({epilogue.store}),
        steps_(epilogue.converts ? std::optional(epilogue.steps) : std::nullopt) {
    if (epilogue.rest) rest_.emplace(*epilogue.rest, patches_.groups * panels_.columns, host.simd);
    const int64_t rows = patches_.rows.size(), across = patches_.groups * panels_.count();
    const double products =
        static_cast<double>(rows) * static_cast<double>(panels_.start(patches_.groups, 0));
    const int64_t threads = useful_threads(host, products / static_cast<double>(quad * panels_.lanes));
    blocks_ = Blocks::balanced(rows, most_rows, least_rows, across, threads);
    shares_ = {blocks_.count * across, std::min(threads, blocks_.count * across)};
    staging_ = {patches_.staged_lines(), std::min(threads, patches_.staged_lines())};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    const uint8_t* left = patches_.in(arguments.inputs[0]);
    if (patches_.staged_bytes() > 0) {
      auto* const staged = static_cast<uint8_t*>(arguments.workspace);
      staging_.run(staged, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
        patches_.stage(arguments.inputs[0], begin, end, staged);
      });
      left = staged;
    }
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      int64_t offsets[most_rows];
      for (int64_t task = begin, listed = -1; task < end; ++task) {
        const int64_t across = patches_.groups * panels_.count(), panel = task % across;
        const auto [row, rows] = blocks_[task / across];
        if (std::exchange(listed, row) != row) patches_.rows.list(row, std::span(offsets, rows));
        run_task(left, std::span(offsets, rows), row, panel, arguments);
      }
    });
  }

  int64_t workspace_bytes() const override { return patches_.staged_bytes() + shares_.workspace_bytes(); }
  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(panels_.packing()) : std::nullopt;
  }
  std::string detail() const override {
    return format("{}x{}{}{}", blocks_.largest(), panels_.panel_width, kernels_.uses_vnni ? ", VNNI" : "",
                  patches_.staged_bytes() > 0 ? ", staged" : "");
  }

 private:
  /// Sums wrap, as the instructions do.
  void add_row(const Source& addend, const Block& block, const Arguments& arguments, int32_t* to) const {
    int32_t spare[widest_panel];
    const int32_t* const values = addend.row(block, arguments.inputs, spare);
    for (int64_t j = 0; j < block.columns; ++j) to[j] = static_cast<int32_t>(int64_t{to[j]} + values[j]);
  }

  void run_task(const uint8_t* left, std::span<const int64_t> offsets, int64_t row, int64_t panel,
                const Arguments& arguments) const {
    const int64_t group = panel / panels_.count(), column = panel % panels_.count() * panels_.panel_width;
    const Block block = {std::ssize(offsets), panels_.used(column), row, group * panels_.columns + column};
    const int8_t* const packed =
        static_cast<const int8_t*>(arguments.inputs[1]) + panels_.start(group, column);
    const int64_t width = panels_.width(column), bytes = width * panels_.column_bytes();

    alignas(64) int32_t start[widest_panel], sums[most_rows * widest_panel];
    std::memcpy(start, packed, width * quad);
    for (const Source& addend : addends_) {
      if (addend.pitch() == 0) add_row(addend, block, arguments, start);
    }
    kernels_.multiply({.a = left + (patches_.depthwise ? column : group * patches_.channels),
                       .rows = offsets,
                       .runs = patches_.runs,
                       .b = packed + width * quad,
                       .columns = block.columns,
                       .start = start,
                       .sums = sums,
                       .depthwise = patches_.depthwise,
                       .upcoming = packed + bytes,
                       .upcoming_bytes = bytes});
    for (const Source& addend : addends_) {
      for (int64_t i = 0; addend.pitch() != 0 && i < block.rows; ++i)
        add_row(addend, {1, block.columns, row + i, block.column}, arguments, sums + i * panels_.panel_width);
    }
    finish(sums, block, arguments);
  }

  void finish(const int32_t* sums, const Block& block, const Arguments& arguments) const {
    const Elements out = output_.at(block, arguments.outputs);
    const int64_t stride = panels_.panel_width;
    if (!steps_) {
      for (int64_t i = 0; i < block.rows; ++i)
        std::copy_n(sums + i * stride, block.columns, out.data<int32_t>() + i * output_.pitch());
      return;
    }
    alignas(64) float scales[widest_panel], biases[widest_panel], partial[most_rows * widest_panel];
    kernels_.requantize(
        *steps_, {sums, block.rows, block.columns, scale_.row(block, arguments.inputs, scales),
                  bias_.row(block, arguments.inputs, biases), residual_.at(block, arguments.inputs).data(),
                  residual_.pitch(), rest_ ? partial : out.data<void>(), rest_ ? stride : output_.pitch()});
    if (rest_) rest_->apply({partial, stride}, block, arguments.inputs, {out, output_.pitch()});
  }

  const ByteKernels& kernels_;
  Patches patches_;
  BytePanels panels_;
  std::vector<Source> addends_;
  Source scale_, bias_, residual_, output_;
  std::optional<Requantization> steps_;
  std::optional<Epilogue> rest_;
  Blocks blocks_;
  Shares staging_, shares_;
};

Refusal refusal(const Problem& problem) {
  const ConvProblem* conv = conv_in(problem);
  const View &x = conv ? conv->x : product_in(problem)->a, &w = conv ? conv->w : product_in(problem)->b;
  if (!is_byte_integer(x.dtype) || w.dtype != DType::I8) return "not 8-bit integers with signed weights";
  if (conv && conv->direction != Direction::Forward) return "not forward";
  if (!w.is_constant || !is_static(w.shape) || product(w.shape) == 0 ||
      (conv ? !w.is_dense() : w.rank() != 2))
    return "needs one constant matrix of weights";
  if (x.strides.back() != 1 && x.shape.back() != 1) return "needs contiguous channels";
  return ByteEpilogue::of(problem) ? Refusal() : "cannot fuse this epilogue";
}

double relative_time(const Problem& /*problem*/) { return 0.25; }

/// Some processors run both forms at one rate.
std::vector<std::string> configurations(const Problem& /*problem*/, Effort effort) {
  if (effort != Effort::Tune) return {};
  return {std::string(without_vnni)};
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host, std::string_view configuration) {
  const std::optional<ByteEpilogue> epilogue = ByteEpilogue::of(problem);
  if (!epilogue) fail<Declined>("cannot fuse this epilogue at these sizes");
  const auto kernels = std::ranges::find_if(supported_byte_kernels(), [&](const ByteKernels& each) {
    return each.lanes == host.simd.lanes && !(each.uses_vnni && configuration == without_vnni);
  });
  return std::make_unique<BytesLaunch>(problem, *epilogue, host, *kernels);
}

}  // namespace

const ContractionMethod bytes_method = {.product_name = "gemm_bytes",
                                        .conv_name = "ConvImplicitGemmBytes",
                                        .refusal = refusal,
                                        .relative_time = relative_time,
                                        .launch = launch,
                                        .configurations = configurations};

}  // namespace ferrule::cpu
