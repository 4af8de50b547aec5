// Attention on the micro-kernel. A task is a block of one head's queries. It meets the keys a chunk at a
// time, and rescales what it has summed whenever a query's largest score rises, so only one chunk's scores
// ever exist. A thread packs a head's keys and values once for all its consecutive tasks.
#include <cmath>
#include <limits>

#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/operands.hpp"
#include "target/cpu/simd/kernels.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t most_block_queries = 48;
/// A multiple of every panel's width.
constexpr int64_t chunk_keys = 512;

/// The [rows, columns] matrix of one head of one batch.
Matrix head_of(const StaticView& view, const void* buffer, int64_t batch, int64_t head) {
  return {view.in(buffer) + (batch * view.strides[0] + head * view.strides[1]), view.strides[2],
          view.strides[3]};
}

class AttentionLaunch : public Launch {
 public:
  AttentionLaunch(const AttentionProblem& problem, const Host& host)
      : simd_(host.simd),
        attention_(problem.attention),
        q_(problem.q),
        k_(problem.k),
        v_(problem.v),
        heads_(q_.shape[1]),
        queries_(q_.shape[2]),
        keys_{simd_, k_.shape[3], k_.shape[2]},
        values_{simd_, v_.shape[2], v_.shape[3]},
        // The extra line keeps the rows out of each other's cache sets.
        score_stride_(round_up(std::min(keys_.columns, chunk_keys), 16) + 16),
        block_queries_(even_piece(queries_, most_block_queries, 6)),
        blocks_(divide_up(queries_, block_queries_)),
        multiply_(map_kernel(simd_, Fn::Mul, DType::F32)) {
    if (problem.bias) bias_.emplace(*problem.bias);
    for (int64_t i = 0; i < block_queries_; ++i) {
      query_rows_.push_back(i * keys_.depth);
      score_rows_.push_back(i * score_stride_);
    }
    Scratch scratch;
    packed_keys_ = scratch.reserve_floats(keys_.size());
    packed_values_ = scratch.reserve_floats(values_.size());
    query_block_ = scratch.reserve_floats(block_queries_ * keys_.depth);
    scores_ = scratch.reserve_floats(block_queries_ * score_stride_);
    bias_row_ = scratch.reserve_floats(score_stride_);
    mixed_ = scratch.reserve_floats(block_queries_ * values_.columns);
    const int64_t tasks = q_.shape[0] * heads_ * blocks_;
    const double cycles = static_cast<double>(tasks) * static_cast<double>(keys_.size() + values_.size());
    shares_ = {tasks, std::min(tasks, useful_threads(host, cycles)), scratch.bytes()};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      const int64_t group = heads_ / k_.shape[1];
      for (int64_t index = begin; index < end; ++index) {
        const Task task = task_at(index);
        if (index == begin || index % (group * blocks_) == 0) {
          const Matrix keys = head_of(k_, arguments.inputs[1], task.batch, task.head / group);
          keys_.pack({keys.first, keys.column_stride, keys.row_stride}, floats_at(scratch, packed_keys_));
          values_.pack(head_of(v_, arguments.inputs[2], task.batch, task.head / group),
                       floats_at(scratch, packed_values_));
        }
        attend(task, arguments, scratch);
      }
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }
  std::string detail() const override { return format("{} queries", block_queries_); }

 private:
  /// `count` queries from `first` on, the last of which sees `keys` keys.
  struct Task {
    int64_t batch, head, first, count, keys;
  };

  int64_t visible_keys(int64_t query) const {
    return attention_.causal ? std::max<int64_t>(0, query + 1 + keys_.columns - queries_) : keys_.columns;
  }

  Task task_at(int64_t index) const {
    const int64_t head = index / blocks_, first = index % blocks_ * block_queries_;
    const int64_t count = std::min(block_queries_, queries_ - first);
    return {head / heads_, head % heads_, first, count, visible_keys(first + count - 1)};
  }

  /// A query's largest score so far, and the sum of its weights relative to that.
  struct Running {
    float most = -std::numeric_limits<float>::infinity(), sum = 0;
  };

  void attend(const Task& task, const Arguments& arguments, std::byte* scratch) const {
    copy_block(simd_, head_of(q_, arguments.inputs[0], task.batch, task.head).from(task.first, 0), task.count,
               keys_.depth, floats_at(scratch, query_block_), keys_.depth);
    Running running[most_block_queries];
    // With no key at all, one empty chunk clears the sums.
    for (int64_t key = 0; key == 0 || key < task.keys; key += chunk_keys) {
      const Run chunk = {key, std::min(chunk_keys, task.keys - key)};
      score(task, chunk, scratch);
      for (int64_t i = 0; i < task.count; ++i) weigh(task, i, chunk, running[i], arguments, scratch);
      mix(task, chunk, scratch);
    }

    const bool may_be_empty = attention_.zero_masked_rows || keys_.columns == 0;
    for (int64_t i = 0; i < task.count; ++i)
      scale_mixed(i, running[i].sum == 0 && may_be_empty ? 0 : 1 / running[i].sum, scratch);
    const int64_t width = values_.columns, stride = heads_ * width;
    const Elements output = q_.type.at(arguments.outputs[0]) +
                            ((task.batch * queries_ + task.first) * stride + task.head * width);
    copy_lines(simd_, floats_at(scratch, mixed_), width, output, stride, task.count, width);
  }

  void score(const Task& task, Run chunk, std::byte* scratch) const {
    const Run run{0, keys_.depth};
    for (int64_t at = 0; at < chunk.length; at += simd_.panel_width) {
      simd_.multiply({.a = floats_at(scratch, query_block_),
                      .rows = std::span(query_rows_).first(task.count),
                      .runs = {&run, 1},
                      .b = floats_at(scratch, packed_keys_) + keys_.start(chunk.offset + at),
                      .columns = keys_.used(chunk.offset + at)},
                     {floats_at(scratch, scores_) + at, score_stride_});
    }
  }

  /// Turns a query's scores into weights.
  void weigh(const Task& task, int64_t i, Run chunk, Running& running, const Arguments& arguments,
             std::byte* scratch) const {
    float* scores = floats_at(scratch, scores_) + i * score_stride_;
    const int64_t visible = std::clamp<int64_t>(visible_keys(task.first + i) - chunk.offset, 0, chunk.length);
    static constexpr float no_bias = 0;
    Lanes bias{&no_bias, true};
    if (bias_) {
      const Matrix row =
          head_of(*bias_, arguments.inputs[3], task.batch, task.head).from(task.first + i, chunk.offset);
      float* copy = floats_at(scratch, bias_row_);
      if (!row.has_f32_rows()) copy_elements(simd_, row.first, row.column_stride, copy, 1, visible);
      bias = {row.has_f32_rows() ? row.first.data<float>() : copy};
    }
    const float before = running.most;
    const float sum =
        simd_.exponentiate_scores(scores, static_cast<float>(attention_.scale), bias, visible, running.most);
    std::fill(scores + visible, scores + chunk.length, 0);
    if (chunk.offset > 0 && running.most > before) {
      const float decay = std::exp(before - running.most);
      running.sum *= decay;
      scale_mixed(i, decay, scratch);
    }
    running.sum += sum;
  }

  void scale_mixed(int64_t i, float factor, std::byte* scratch) const {
    float* row = floats_at(scratch, mixed_) + i * values_.columns;
    multiply_(row, {&factor, true}, {}, row, values_.columns);
  }

  void mix(const Task& task, Run chunk, std::byte* scratch) const {
    const Run run{0, chunk.length};
    for (int64_t column = 0; column < values_.columns; column += simd_.panel_width) {
      const Addend earlier = {floats_at(scratch, mixed_) + column, values_.columns};
      simd_.multiply({.a = floats_at(scratch, scores_),
                      .rows = std::span(score_rows_).first(task.count),
                      .runs = {&run, 1},
                      .b = floats_at(scratch, packed_values_) + values_.start(column) +
                           chunk.offset * values_.width(column),
                      .columns = values_.used(column)},
                     {floats_at(scratch, mixed_) + column, earlier.stride,
                      std::span(&earlier, chunk.offset > 0 ? 1 : 0)});
    }
  }

  const Simd& simd_;
  Attention attention_;
  StaticView q_, k_, v_;
  std::optional<StaticView> bias_;
  int64_t heads_, queries_;
  /// The keys transposed, and the values.
  Panels keys_, values_;
  int64_t score_stride_, block_queries_, blocks_;
  Ints query_rows_, score_rows_;
  MapKernel multiply_;
  /// Places in the scratch memory.
  int64_t packed_keys_, packed_values_, query_block_, scores_, bias_row_, mixed_;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  const auto* attention = problem.as<AttentionProblem>();
  if (!attention) return "not attention";
  if (!widens_to_f32(attention->q.dtype)) return "not f32 or a narrow float";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<AttentionLaunch>(std::get<AttentionProblem>(problem.work), host);
}

}  // namespace

const Method attention_method = {"attention", refusal, launch};

}  // namespace ferrule::cpu
