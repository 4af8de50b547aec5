// Products with weights of 4 or 8 bits. A task is a block of rows times one panel.
//
// Few rows take as long as the weights take to arrive, so they multiply the codes where they lie. Many rows
// are bound by arithmetic: they share the work of expanding a piece of the panel, and use the f32
// micro-kernel. Rows that may be rounded to 8 bits do neither, since integers multiply faster still.
#include <cstring>

#include "target/cpu/gemm/epilogue.hpp"
#include "target/cpu/packed/kernels.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t few_rows = 8, least_block_rows = 24, most_block_rows = 144;
/// A block's prepared rows and an expanded piece stay in the second-level cache.
constexpr int64_t most_prepared_bytes = 640 << 10, piece_depth = 256;

/// From eight codes in order to the order of kernels.hpp.
uint32_t interleaved(uint32_t word) {
  const auto swapped = [](uint32_t x, uint32_t mask, int shift) {
    const uint32_t differences = (x ^ x >> shift) & mask;
    return x ^ differences ^ differences << shift;
  };
  return swapped(swapped(word, 0x0000ff00, 8), 0x00f000f0, 4);
}

/// The weights as kernels.hpp describes them. The last panel is padded with zeros.
struct Layout {
  const Simd& simd;
  WeightFormat format;
  int64_t groups, columns;

  int64_t panels() const { return divide_up(columns, simd.panel_width); }
  int64_t group_bytes() const { return round_up(simd.panel_width * format.packed_bytes(), 4); }
  int64_t start(int64_t panel, int64_t group = 0) const { return (panel * groups + group) * group_bytes(); }
  int64_t used(int64_t panel) const { return std::min(simd.panel_width, columns - panel * simd.panel_width); }

  void pack(const Tensor& table, int64_t panel, std::byte* packed) const {
    const int64_t width = simd.panel_width;
    std::memset(packed + start(panel), 0, start(1));
    std::vector<float> scales(width), zeros(width);
    for (int64_t g = 0; g < groups; ++g) {
      auto* const codes = reinterpret_cast<uint32_t*>(packed + start(panel, g));
      for (int64_t i = 0; i < used(panel); ++i) {
        const WeightGroup group(format, table, (panel * width + i) * groups + g);
        for (int64_t line = 0; line < format.code_words(); ++line) {
          const uint32_t word = group.code_words()[line];
          codes[line * width + i] = format.bits == 4 ? interleaved(word) : word;
        }
        scales[i] = group.scale(), zeros[i] = group.zero();
      }
      const Elements scale_line(format.scale, codes + format.code_words() * width);
      copy_elements(simd, scales.data(), scale_line, width);
      if (!format.symmetric)
        copy_elements(simd, zeros.data(), {format.zero, (scale_line + width).data()}, width);
    }
  }
};

class PackedLaunch final : public Launch {
 public:
  PackedLaunch(const Problem& problem, const Host& host)
      : x_(product_in(problem)->a),
        simd_(host.simd),
        kernels_(packed_kernels(simd_)),
        format_(problem.as<PackedProblem>()->format),
        layout_{simd_, format_, format_.groups_in(x_.shape[1]), product_in(problem)->b.shape[1].value()},
        epilogue_(Epilogue::of(problem, simd_)) {
    if (x_.shape[0] <= few_rows) kernel_ = &kernels_.exact;
    if (problem.as<PackedProblem>()->is_coarse && format_.bits == 4 && kernels_.coarse.multiply)
      kernel_ = &kernels_.coarse;
    divide_work(host);
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      const CodeRows rows = {scratch + elements_, reinterpret_cast<StretchOfRow*>(scratch + stretches_),
                             pitch(), stretches_in_row()};
      for (int64_t task = begin; task < end; ++task) {
        const auto [row, count] = blocks_[task / layout_.panels()];
        const int64_t panel = task % layout_.panels();
        for (int64_t i = 0; i < count && (task == begin || panel == 0); ++i)
          prepare(x_.in(arguments.inputs[0]) + (row + i) * x_.strides[0], rows.from(i),
                  floats_at(scratch, staged_));
        const Block block = {count, layout_.used(panel), row, panel * simd_.panel_width};
        const CodePanel codes = {format_, static_cast<std::byte*>(arguments.inputs[1]) + layout_.start(panel),
                                 layout_.groups};
        if (kernel_ == nullptr) {
          multiply_expanded(rows, codes, block, arguments, scratch);
          continue;
        }
        float* const sums = floats_at(scratch, sums_);
        kernel_->multiply(codes, rows, count, sums);
        epilogue_.apply({sums, simd_.panel_width}, block, arguments.inputs,
                        epilogue_.place_of(block, arguments));
      }
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }

  /// All three ways read one layout, so a prompt and the tokens after it share one copy.
  std::optional<Packing> packing(int input) const override {
    if (input != 1) return std::nullopt;
    return Packing{.key = format("code panels of {} in {}x{}, {}", simd_.panel_width, layout_.groups,
                                 layout_.columns, to_string(format_)),
                   .bytes = layout_.start(layout_.panels()),
                   .pack = [layout = layout_](const Tensor& table, void* packed) {
                     parallel_for(layout.panels(), 4, [&](int64_t begin, int64_t end) {
                       for (int64_t panel = begin; panel < end; ++panel)
                         layout.pack(table, panel, static_cast<std::byte*>(packed));
                     });
                   }};
  }

  std::string detail() const override {
    return format("{} bits, {}", format_.bits,
                  kernel_ == nullptr            ? "expanded"
                  : kernel_ == &kernels_.coarse ? "8-bit rows"
                                                : "in place");
  }

 private:
  int64_t padded_depth() const { return layout_.groups * format_.group; }
  int64_t stretch() const { return std::min(format_.group, kernel_->longest_stretch); }
  int64_t stretches_in_row() const { return kernel_ ? padded_depth() / stretch() : 0; }
  /// An odd number of cache lines, so that the rows fall in different sets.
  int64_t pitch() const { return round_up(padded_depth() * (kernel_ ? kernel_->element_bytes : 4), 64) | 64; }

  void divide_work(const Host& host) {
    const double products =
        static_cast<double>(x_.shape[0] * padded_depth()) * static_cast<double>(layout_.columns);
    const int64_t threads = useful_threads(host, 2 * products / static_cast<double>(simd_.lanes));
    const int64_t most_rows = std::clamp(most_prepared_bytes / pitch(), least_block_rows, most_block_rows);
    blocks_ = Blocks::balanced(x_.shape[0], most_rows, least_block_rows, layout_.panels(), threads);
    const int64_t tasks = blocks_.count * layout_.panels(), rows = blocks_.largest();

    Scratch scratch;
    elements_ = scratch.reserve(rows * pitch());
    stretches_ = scratch.reserve(rows * stretches_in_row() * int64_t{sizeof(StretchOfRow)});
    sums_ = scratch.reserve_floats(rows * simd_.panel_width);
    staged_ = scratch.reserve_floats(kernel_ ? padded_depth() : piece_depth * simd_.panel_width);
    shares_ = {tasks, std::min(threads, tasks), scratch.bytes()};
  }

  void prepare(Elements row, const CodeRows& to, float* staged) const {
    const int64_t depth = x_.shape[1];
    if (kernel_ == nullptr)
      return copy_elements(simd_, row, x_.strides[1], floats_at(to.elements, 0), 1, depth);
    const bool is_ready = row.dtype() == DType::F32 && x_.strides[1] == 1 && depth == padded_depth();
    if (!is_ready) {
      copy_elements(simd_, row, x_.strides[1], staged, 1, depth);
      std::fill(staged + depth, staged + padded_depth(), 0.0F);
    }
    kernel_->prepare(std::span(is_ready ? row.data<float>() : staged, padded_depth()), stretch(),
                     format_.bits, to);
  }

  void multiply_expanded(const CodeRows& rows, CodePanel codes, const Block& block,
                         const Arguments& arguments, std::byte* scratch) const {
    int64_t offsets[most_block_rows];
    for (int64_t i = 0; i < block.rows; ++i) offsets[i] = i * rows.pitch / int64_t{sizeof(float)};
    float* const weights = floats_at(scratch, staged_);
    const Addend earlier = {floats_at(scratch, sums_), block.columns};
    Finish so_far = {floats_at(scratch, sums_), block.columns};
    Run piece = {0, 0};
    PanelProduct product = {
        floats_at(rows.elements, 0), {offsets, offsets + block.rows}, {&piece, 1}, weights, block.columns};
    for (;; piece.offset += piece_depth) {
      piece.length = std::min(piece_depth, x_.shape[1] - piece.offset);
      codes.groups = format_.groups_in(piece.length);
      kernels_.expand(codes, round_up(block.columns, simd_.lanes), weights);
      product.upcoming_bytes = codes.groups * layout_.group_bytes();
      product.upcoming = codes.first += product.upcoming_bytes;
      if (piece.offset + piece.length == x_.shape[1]) break;
      simd_.multiply(product, so_far);
      so_far.addends = {&earlier, 1};
    }
    epilogue_.finish(so_far, block, arguments.inputs, epilogue_.place_of(block, arguments),
                     [&](const Finish& finish) { simd_.multiply(product, finish); });
  }

  StaticView x_;
  const Simd& simd_;
  const PackedKernels& kernels_;
  /// Null if the weights are expanded.
  const CodeKernel* kernel_ = nullptr;
  WeightFormat format_;
  Layout layout_;
  Epilogue epilogue_;
  Blocks blocks_;
  /// Places in the scratch memory. What is staged is a row on its way to a kernel, or else an expanded piece.
  int64_t elements_ = 0, stretches_ = 0, sums_ = 0, staged_ = 0;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  if (!problem.as<PackedProblem>()) return "not a product with packed weights";
  if (!product_in(problem)->b.is_constant) return "needs constant weights";
  if (is_gated(problem)) return "takes no gate";
  return Epilogue::refusal(problem);
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<PackedLaunch>(problem, host);
}

}  // namespace

const Method packed_method = {"packed", refusal, launch};

}  // namespace ferrule::cpu
