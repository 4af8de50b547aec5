#include "target/cpu/gemm/gemm.hpp"

#include <map>

#include "base/hash.hpp"
#include "target/cpu/simd/kernels.hpp"

namespace ferrule::cpu {
namespace {

/// A panel is read from memory once for each block of rows, so blocks are tall; this many rows of results
/// still fit the first-level cache.
constexpr int64_t most_block_rows = 144;
constexpr int64_t most_block_bytes = 2 << 20;
/// A piece of a panel, and the next one on its way, stay in the second-level cache beside the rows.
constexpr int64_t most_piece_depth = 384;

struct Link {
  MapKernel kernel;
  PostOp::Operand operand;
  float scalar;
  int slot;
  int64_t offset;
  Elements type;
};

class GemmLaunch : public Launch {
 public:
  GemmLaunch(Gemm gemm, const Host& host)
      : gemm_(std::move(gemm)),
        simd_(host.simd),
        panels_{simd_, gemm_.depth, gemm_.columns},
        output_(gemm_.post_ops.output, nullptr) {
    for (const PostOp& op : gemm_.post_ops.chain) {
      chain_.push_back({map_kernel(simd_, op.fn, DType::F32), op.operand, static_cast<float>(op.value),
                        op.slot, op.offset.value(), Elements(op.dtype, nullptr)});
    }
    if (gemm_.right_is_constant) {
      // A matrix that is broadcast over the batches is packed once.
      for (const int64_t offset : gemm_.right_offsets) {
        packed_starts_.emplace(offset, std::ssize(packed_starts_) * panels_.size());
      }
    }
    divide_work(host);
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      Matrix left{nullptr, 0, 0};
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        if (index == begin || task.column == 0) {
          left = gemm_.left->block(arguments.inputs[0], task.batch, task.row, task.rows,
                                   floats_at(scratch, left_));
        }
        multiply(task, left, arguments.inputs[1], scratch);
        finish(task, arguments, floats_at(scratch, sums_));
      }
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }

  std::optional<Packing> packing(int input) const override {
    if (input != 1 || !gemm_.right_is_constant) return std::nullopt;
    const Matrix& right = gemm_.right;
    return Packing{
        .key = format("panels of {} in {}x{}, strides {} {}, at {}", simd_.panel_width, gemm_.depth,
                      gemm_.columns, right.row_stride, right.column_stride,
                      digest(to_string(gemm_.right_offsets))),
        .bytes = std::ssize(packed_starts_) * panels_.size() * right.first.width(),
        .pack = [panels = panels_, starts = packed_starts_, right](const Tensor& constant, void* packed) {
          for (const auto& [offset, start] : starts) {
            panels.pack({right.first.at(constant.data()) + offset, right.row_stride, right.column_stride},
                        right.first.at(packed) + start);
          }
        }};
  }

  std::string detail() const override {
    return format("{}x{}x{}", block_rows_, simd_.panel_width, piece_depth_);
  }

 private:
  struct Task {
    int64_t batch, row, rows, column;
  };

  void divide_work(const Host& host) {
    const double products =
        static_cast<double>(gemm_.batches * gemm_.rows) * static_cast<double>(panels_.size());
    const int64_t threads = useful_threads(host, products / static_cast<double>(simd_.lanes));
    const int64_t fitting = std::clamp<int64_t>(most_block_bytes / (4 * gemm_.depth + 1), 6, most_block_rows);
    int64_t blocks = divide_up(gemm_.rows, fitting);
    // Shorter blocks, if that is what it takes to give the threads equal loads.
    const auto tasks = [&] { return gemm_.batches * blocks * panels_.count(); };
    while (tasks() % threads != 0 && tasks() < 16 * threads && gemm_.rows / (blocks + 1) >= 24) ++blocks;
    block_rows_ = divide_up(gemm_.rows, blocks);
    blocks = divide_up(gemm_.rows, block_rows_);
    blocks_ = blocks;
    piece_depth_ = even_piece(gemm_.depth, most_piece_depth);

    Scratch scratch;
    sums_ = scratch.reserve_floats(block_rows_ * simd_.panel_width);
    piece_ = scratch.reserve_floats(piece_depth_ * simd_.panel_width);
    left_ = scratch.reserve_floats(gemm_.left->copies() ? block_rows_ * gemm_.depth : 0);
    shares_ = {tasks(), std::min(threads, tasks()), scratch.bytes()};
  }

  Task task_at(int64_t index) const {
    const int64_t block = index / panels_.count(), row = block % blocks_ * block_rows_;
    return {block / blocks_, row, std::min(block_rows_, gemm_.rows - row),
            index % panels_.count() * simd_.panel_width};
  }

  void multiply(const Task& task, const Matrix& left, const void* right_buffer, std::byte* scratch) const {
    const int64_t width = panels_.width(task.column), offset = gemm_.right_offsets[task.batch];
    const Elements buffer = gemm_.right.first.at(right_buffer);
    float* piece = floats_at(scratch, piece_);
    for (int64_t done = 0; done == 0 || done < gemm_.depth; done += piece_depth_) {
      const int64_t depth = std::min(piece_depth_, gemm_.depth - done);
      PanelProduct product{.a = left.first.data<float>() + done,
                           .a_stride = left.row_stride,
                           .b = piece,
                           .c = floats_at(scratch, sums_),
                           .c_stride = width,
                           .rows = task.rows,
                           .depth = depth,
                           .width = width,
                           .accumulate = done > 0};
      if (gemm_.right_is_constant) {
        const Elements packed =
            buffer + (packed_starts_.at(offset) + panels_.start(task.column) + done * width);
        product.upcoming = (packed + depth * width).data();
        product.upcoming_bytes = depth * width * packed.width();
        if (packed.dtype() == DType::F32) {
          product.b = packed.data<float>();
        } else {
          copy_elements(simd_, packed, piece, depth * width);
        }
      } else {
        const Matrix right{buffer + offset, gemm_.right.row_stride, gemm_.right.column_stride};
        copy_block(simd_, right.from(done, task.column), depth, panels_.used(task.column), piece, width);
      }
      simd_.multiply(product);
    }
  }

  /// Runs the post-ops on a task's sums, and stores them.
  void finish(const Task& task, const Arguments& arguments, float* sums) const {
    const int64_t width = panels_.width(task.column), used = panels_.used(task.column);
    const int64_t stride = gemm_.columns * (gemm_.side_by_side ? gemm_.batches : 1);
    const int64_t channel = task.column + (gemm_.side_by_side ? task.batch * gemm_.columns : 0);
    const int64_t first = (task.row + (gemm_.side_by_side ? 0 : task.batch * gemm_.rows)) * stride + channel;

    for (const Link& link : chain_) {
      if (link.operand == PostOp::Operand::None || link.operand == PostOp::Operand::Scalar) {
        const Lanes args[] = {{sums}, {&link.scalar, true}};
        link.kernel(args, sums, task.rows * width);
        continue;
      }
      const bool full = link.operand == PostOp::Operand::Full;
      const Elements operand =
          link.type.at(arguments.inputs[link.slot]) + (link.offset + (full ? first : channel));
      alignas(64) float widened[max_panel_width];
      for (int64_t row = 0; row < task.rows; ++row) {
        Lanes args[] = {{sums + row * width}, {(operand + (full ? row * stride : 0)).data()}};
        if (operand.dtype() != DType::F32) {
          if (full || row == 0) copy_elements(simd_, operand.at(args[1].data), widened, used);
          args[1].data = widened;
        }
        link.kernel(args, sums + row * width, used);
      }
    }
    const Elements output = output_.at(arguments.outputs[0]) + first;
    for (int64_t row = 0; row < task.rows; ++row) {
      copy_elements(simd_, sums + row * width, output + row * stride, used);
    }
  }

  Gemm gemm_;
  const Simd& simd_;
  Panels panels_;
  Elements output_;
  std::vector<Link> chain_;
  /// For each offset in the constant, where that matrix starts once packed.
  std::map<int64_t, int64_t> packed_starts_;
  int64_t blocks_ = 0, block_rows_ = 0, piece_depth_ = 0;
  /// Places in the scratch memory.
  int64_t sums_ = 0, piece_ = 0, left_ = 0;
  Shares shares_;
};

}  // namespace

std::unique_ptr<Launch> make_gemm_launch(Gemm gemm, const Host& host) {
  return std::make_unique<GemmLaunch>(std::move(gemm), host);
}

}  // namespace ferrule::cpu
