#include "target/cpu/gemm/gemm.hpp"

#include <map>

#include "target/cpu/gemm/balanced_rows.hpp"
#include "target/cpu/tiles/tiles.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t least_block_rows = 24;
/// Rows that are made for a block stay in the second-level cache, beside the panels.
constexpr int64_t most_made_floats = 96 << 10;
/// Balanced rows may leave it: reading the weights for another block would cost more.
constexpr int64_t most_balanced_floats = 512 << 10;

/// Some of the depth: where it starts in a panel, and what it takes from each row.
struct Piece {
  int64_t start = 0, depth = 0;
  std::vector<Run> runs = {};
};

/// An empty sum has one empty piece.
std::vector<Piece> cut_into_pieces(const std::vector<Run>& runs, int64_t limit) {
  std::vector<Piece> pieces(1);
  for (Run run : runs) {
    while (run.length > 0) {
      if (pieces.back().depth == limit) pieces.push_back({pieces.back().start + limit});
      Piece& piece = pieces.back();
      const int64_t length = std::min(run.length, limit - piece.depth);
      piece.runs.push_back({run.offset, length});
      piece.depth += length;
      run = {run.offset + length, run.length - length};
    }
  }
  return pieces;
}

std::optional<BalancedPanels> balanced_panels(const Gemm& gemm, const Simd& simd) {
  if (!gemm.fast_math || !gemm.right_is_constant || gemm.right.first.dtype() != DType::F32 ||
      gemm.depthwise || gemm.left_batches.size() != 1 ||
      !BalancedPanels::pays(simd, gemm.depth, gemm.columns))
    return std::nullopt;
  return BalancedPanels(simd, gemm.depth, gemm.columns);
}

class GemmLaunch : public Launch {
 public:
  GemmLaunch(Gemm gemm, Epilogue epilogue, const Host& host)
      : gemm_(std::move(gemm)),
        simd_(host.simd),
        batches_(gemm_.left_batches.size()),
        rows_(gemm_.left_rows.size()),
        balanced_(balanced_panels(gemm_, simd_)),
        panels_(balanced_ ? balanced_->panels : Panels{simd_, gemm_.depth, gemm_.columns}),
        pieces_(cut_into_pieces(gemm_.left_runs, piece_depth())),
        epilogue_(std::move(epilogue)) {
    if (gemm_.staging && gemm_.depth > 0) {
      staging_.emplace(*gemm_.staging, host);
      staged_bytes_ = round_up(byte_size(DType::F32, gemm_.staging->outer_size().value()), 64);
    }
    // A matrix that is broadcast over the batches is packed once.
    for (int64_t batch = 0; gemm_.right_is_constant && batch < batches_; ++batch) {
      packed_starts_.emplace(gemm_.right_batches[batch], std::ssize(packed_starts_) * panels_.size());
    }
    divide_work(host);
  }

  /// The workspace holds the staged operand, and after it each stage's scratch memory in turn.
  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    void* const left = staging_ ? arguments.workspace : arguments.inputs[0];
    void* const workspace = static_cast<std::byte*>(arguments.workspace) + staged_bytes_;
    if (staging_) staging_->run({arguments.inputs, {&left, 1}, workspace});
    const Arguments own = {arguments.inputs.subspan(gemm_.right_slot - 1), arguments.outputs};
    const auto* weights = static_cast<const float*>(own.inputs[1]);
    const bool is_paired = balanced_ && balanced_->is_balanced(weights);
    shares_.run(workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      int64_t offsets[Blocking::most_rows + Pairing::most_woven_rows];
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        float* const made = floats_at(scratch, made_);
        const float* rows =
            gemm_.maker ? made : static_cast<const float*>(left) + gemm_.left_batches[task.batch];
        if (index == begin || task.column == 0) {
          gemm_.left_rows.list(task.row, std::span(offsets, task.rows));
          if (gemm_.maker)
            gemm_.maker->make(task.row, std::span(offsets, task.rows), arguments.inputs, made, made_stride());
          for (int64_t i = 0; gemm_.maker && i < task.rows; ++i) offsets[i] = i * made_stride();
          if (is_paired)
            balanced_rows_->balance(rows, std::span(offsets, task.rows), gemm_.left_runs, weights, scratch);
        }
        is_paired ? multiply_paired(task, own, scratch) : multiply(task, rows, offsets, own, scratch);
      }
    });
  }

  int64_t workspace_bytes() const override {
    return staged_bytes_ + std::max(shares_.workspace_bytes(), staging_ ? staging_->workspace_bytes() : 0);
  }

  /// The layout depends on neither the rows nor the threads, so every shape of a model shares one copy.
  std::optional<Packing> packing(int input) const override {
    if (input != gemm_.right_slot || !gemm_.right_is_constant) return std::nullopt;
    const Matrix& right = gemm_.right;
    const auto place = [](const auto& entry) { return format("{} to {}", entry.first, entry.second); };
    const std::string key =
        format("panels of {} in {}x{}, strides {} {}, {}", simd_.panel_width, gemm_.depth, gemm_.columns,
               right.row_stride, right.column_stride, join(packed_starts_, ", ", place));
    if (balanced_) {
      return Packing{"balanced " + key, byte_size(DType::F32, balanced_->size),
                     [layout = *balanced_, right, offset = gemm_.right_batches[0]](const Tensor& constant,
                                                                                   void* packed) {
                       layout.pack(right.in(constant.data(), offset), static_cast<float*>(packed));
                     }};
    }
    return Packing{
        .key = key,
        .bytes = std::ssize(packed_starts_) * panels_.size() * right.first.width(),
        .pack = [panels = panels_, starts = packed_starts_, right](const Tensor& constant, void* packed) {
          for (const auto& [offset, start] : starts) {
            panels.pack(right.in(constant.data(), offset), right.first.at(packed) + start);
          }
        }};
  }

  std::string detail() const override {
    return format("{}x{}x{}{}{}", blocks_.largest(), simd_.panel_width, pieces_[0].depth,
                  balanced_ ? ", paired" : "", staging_ ? ", staged" : "");
  }

 private:
  struct Task {
    int64_t batch, row, rows, column;
  };

  int64_t piece_depth() const {
    if (!balanced_) return even_piece(gemm_.depth, gemm_.blocking.depth);
    const Pairing& pairing = *simd_.pairing;
    return even_piece(gemm_.depth, gemm_.blocking.depth * pairing.relative_depth, pairing.depth_multiple);
  }

  bool copies_rows() const { return gemm_.maker || balanced_; }
  /// An odd number of cache lines, so that the rows fall in different sets.
  int64_t made_stride() const { return round_up(gemm_.depth, balanced_ ? Pairing::row_multiple : 16) | 16; }

  void divide_work(const Host& host) {
    // Bringing the right operand in takes as long as a few rows do.
    constexpr int64_t fewest_rows = 3;
    const double products =
        static_cast<double>(batches_ * std::max(rows_, fewest_rows)) * static_cast<double>(panels_.size());
    const int64_t threads = useful_threads(host, products / static_cast<double>(simd_.lanes));
    const int64_t room = (balanced_ ? most_balanced_floats : most_made_floats) / made_stride();
    const int64_t most_rows =
        copies_rows() ? std::clamp(room, least_block_rows, gemm_.blocking.rows) : gemm_.blocking.rows;
    blocks_ = Blocks::balanced(rows_, most_rows, least_block_rows, batches_ * panels_.count(), threads);
    if (balanced_) blocks_.multiple = simd_.pairing->woven_rows;
    const int64_t tasks = batches_ * blocks_.count * panels_.count();

    Scratch scratch;
    sums_ = scratch.reserve_floats(blocks_.largest() * simd_.panel_width);
    if (balanced_) {
      made_ = balanced_rows_.emplace(*balanced_, blocks_.largest(), made_stride(), scratch).room();
    } else if (gemm_.maker) {
      made_ = scratch.reserve_floats(blocks_.largest() * made_stride());
    }
    piece_ = scratch.reserve_floats(pieces_[0].depth * simd_.panel_width);
    shares_ = {tasks, std::min(threads, tasks), scratch.bytes()};
  }

  Task task_at(int64_t index) const {
    const int64_t block = index / panels_.count();
    const auto [row, rows] = blocks_[block % blocks_.count];
    return {block / blocks_.count, row, rows, index % panels_.count() * simd_.panel_width};
  }

  Block block_of(const Task& task) const {
    const int64_t channel = task.column + (gemm_.side_by_side ? task.batch * gemm_.columns : 0);
    const int64_t row = task.row + (gemm_.side_by_side ? 0 : task.batch * rows_);
    return {task.rows, panels_.used(task.column), row, channel};
  }

  /// Points `product` at a piece of the right operand, which is first made an f32 panel unless it is one.
  void supply_right(PanelProduct& product, const Task& task, const Piece& piece, const void* buffer,
                    float* scratch) const {
    const int64_t offset = gemm_.right_batches[task.batch], width = panels_.width(task.column),
                  size = piece.depth * width;
    product.b = scratch;
    if (!gemm_.right_is_constant) {
      // Small matrices side by side: the next arrives while this one is multiplied.
      const int64_t gap = task.batch + 1 < batches_ ? gemm_.right_batches[task.batch + 1] - offset : 0;
      if (gap > 0 && gap <= size) {
        const Elements next = gemm_.right.in(buffer, offset + gap).first;
        product.upcoming = next.data(), product.upcoming_bytes = gap * next.width();
      }
      return copy_block(simd_, gemm_.right.in(buffer, offset).from(piece.start, task.column), piece.depth,
                        panels_.used(task.column), scratch, width);
    }
    const Elements packed = gemm_.right.first.at(buffer) +
                            (packed_starts_.at(offset) + panels_.start(task.column) + piece.start * width);
    product.upcoming = (packed + size).data();
    product.upcoming_bytes = size * packed.width();
    if (packed.dtype() == DType::F32) {
      product.b = packed.data<float>();
    } else {
      copy_elements(simd_, packed, scratch, size);
    }
  }

  /// `add(piece, finish)` runs a kernel.
  void sum_pieces(const Task& task, const Arguments& arguments, std::byte* scratch, const auto& add) const {
    const Block block = block_of(task);
    const Addend earlier{floats_at(scratch, sums_), block.columns};
    Finish so_far = {floats_at(scratch, sums_), block.columns};
    for (const Piece& piece : std::span(pieces_).first(pieces_.size() - 1)) {
      add(piece, so_far);
      so_far.addends = {&earlier, 1};
    }
    epilogue_.finish(so_far, block, arguments.inputs, epilogue_.place_of(block, arguments),
                     [&](const Finish& finish) { add(pieces_.back(), finish); });
  }

  void multiply(const Task& task, const float* left, const int64_t* offsets, const Arguments& arguments,
                std::byte* scratch) const {
    sum_pieces(task, arguments, scratch, [&](const Piece& piece, const Finish& finish) {
      PanelProduct product{.a = left + (gemm_.depthwise ? task.column : 0),
                           .rows = {offsets, offsets + task.rows},
                           .runs = piece.runs,
                           .columns = panels_.used(task.column),
                           .depthwise = gemm_.depthwise,
                           .has_single_runs = std::ssize(piece.runs) == piece.depth};
      supply_right(product, task, piece, arguments.inputs[1], floats_at(scratch, piece_));
      simd_.multiply(product, finish);
    });
  }

  void multiply_paired(const Task& task, const Arguments& arguments, std::byte* scratch) const {
    const auto* weights = static_cast<const float*>(arguments.inputs[1]);
    sum_pieces(task, arguments, scratch, [&](const Piece& piece, const Finish& finish) {
      simd_.pairing->multiply(
          balanced_rows_->times(task.rows, {piece.start, piece.depth}, task.column, weights, scratch),
          finish);
    });
  }

  Gemm gemm_;
  const Simd& simd_;
  int64_t batches_, rows_;
  std::optional<BalancedPanels> balanced_;
  Panels panels_;
  std::vector<Piece> pieces_;
  Epilogue epilogue_;
  std::optional<Tiles> staging_;
  int64_t staged_bytes_ = 0;
  /// For each offset in the constant, where that matrix starts once packed.
  std::map<int64_t, int64_t> packed_starts_;
  Blocks blocks_;
  std::optional<BalancedRows> balanced_rows_;
  /// Places in the scratch memory.
  int64_t sums_ = 0, made_ = 0, piece_ = 0;
  Shares shares_;
};

}  // namespace

std::unique_ptr<Launch> make_gemm_launch(Gemm gemm, Epilogue epilogue, const Host& host) {
  return std::make_unique<GemmLaunch>(std::move(gemm), std::move(epilogue), host);
}

}  // namespace ferrule::cpu
