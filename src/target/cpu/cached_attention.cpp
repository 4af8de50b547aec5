// A task is one key head with all the queries that share it, so a chunk of the cache comes from memory once.
// Where that leaves threads idle, each head's keys are split among several tasks, whose totals then merge.
#include "ops/cached_attention.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "target/cpu/operands.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

/// As floats, this many keys of a usual size stay in the first-level cache.
constexpr int64_t chunk_keys = 64;

/// One query's progress over some keys: the largest score, the sum of the weights relative to that, and the
/// weighted sum of the values.
struct Totals {
  static constexpr int64_t header = 2;
  explicit Totals(float* at) : most(at[0]), sum(at[1]), mixed(at + header) {}

  float &most, &sum;
  float* mixed;
};

class CachedAttentionLaunch final : public Launch {
 public:
  CachedAttentionLaunch(const PlainProblem& problem, const Host& host)
      : simd_(host.simd),
        op_(*problem.op.as<CachedAttention>()),
        type_(problem.inputs[0].dtype, nullptr),
        rows_(problem.inputs[1].shape[0].value()),
        key_heads_(problem.inputs[1].shape[1].value()),
        capacity_(problem.inputs[1].shape[2].value()),
        size_(problem.inputs[1].shape[3].value()),
        heads_(problem.outputs[0].shape[1].value()),
        group_(heads_ / key_heads_),
        bias_heads_(problem.inputs.size() > op_.bias_operand() ? problem.inputs.back().shape[1].value() : 0) {
    const int64_t threads = useful_threads(host, static_cast<double>(rows_ * heads_ * capacity_ * size_) / 4);
    const int64_t caches = rows_ * key_heads_;
    splits_ = caches >= 8 * threads ? 1 : threads / std::gcd(threads, caches);

    Scratch scratch;
    queries_ = scratch.reserve_floats(group_ * size_);
    widened_ = scratch.reserve_floats(type_.dtype() == DType::F32 ? 0 : chunk_keys * size_);
    weights_ = scratch.reserve_floats(group_ * chunk_keys);
    shares_ = {caches * splits_, threads, scratch.bytes()};
    task_floats_ = round_up(group_ * (Totals::header + size_), 16);
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    for (const int i : {1, 2}) {
      if (arguments.outputs[i] != arguments.inputs[i])
        std::memcpy(arguments.outputs[i], arguments.inputs[i],
                    rows_ * key_heads_ * capacity_ * size_ * type_.width());
    }
    for (int64_t row = 0; row < rows_; ++row) {
      const int64_t place = place_of(row, arguments);
      if (place >= 0 && place < capacity_) continue;
      if (arguments.fault->raised == 0) *arguments.fault = {length_of(row, arguments), capacity_, 1};
      return;
    }
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t task = begin; task < end; ++task) attend(task, arguments, scratch);
    });
    for (int64_t head = 0; head < rows_ * heads_; ++head) merge(head, arguments);
  }

  int64_t workspace_bytes() const override {
    return shares_.workspace_bytes() + shares_.tasks * task_floats_ * int64_t{sizeof(float)};
  }
  std::string detail() const override { return format("keys in {} parts", splits_); }

 private:
  static int64_t length_of(int64_t row, const Arguments& arguments) {
    return static_cast<const int64_t*>(arguments.inputs[3])[row];
  }
  int64_t place_of(int64_t row, const Arguments& arguments) const {
    const int64_t length = length_of(row, arguments);
    return length < 0 ? length + capacity_ : length;
  }
  Totals totals_of(int64_t task, int64_t query, const Arguments& arguments) const {
    return Totals(floats_at(static_cast<std::byte*>(arguments.workspace), shares_.workspace_bytes()) +
                  task * task_floats_ + query * (Totals::header + size_));
  }
  Elements new_head(int64_t row, int64_t head, const Arguments& arguments) const {
    return type_.at(arguments.inputs[0]) + (row * (heads_ + 2 * key_heads_) + head) * size_;
  }

  /// A new query or key, as floats.
  void read_turned(int64_t row, int64_t head, const Arguments& arguments, float* x) const {
    copy_elements(simd_, new_head(row, head, arguments), x, size_);
    if (!op_.rotary) return;
    const float *cosine = static_cast<const float*>(arguments.inputs[4]) + 2 * row * size_,
                *sine = cosine + size_;
    for (int64_t low = 0, high = size_ / 2; high < size_; ++low, ++high) {
      const float first = x[low], second = x[high];
      x[low] = first * cosine[low] - second * sine[low];
      x[high] = second * cosine[high] + first * sine[high];
    }
  }

  void attend(int64_t task, const Arguments& arguments, std::byte* scratch) const {
    const int64_t cache = task / splits_, split = task % splits_;
    const int64_t row = cache / key_heads_, key_head = cache % key_heads_, place = place_of(row, arguments);
    const Elements keys = type_.at(arguments.outputs[1]) + cache * capacity_ * size_;
    const Elements values = type_.at(arguments.outputs[2]) + cache * capacity_ * size_;
    float* const queries = floats_at(scratch, queries_);
    // Only the last part of the keys reaches the new one.
    if (split + 1 == splits_) {
      read_turned(row, heads_ + key_head, arguments, queries);
      copy_elements(simd_, queries, keys + place * size_, size_);
      copy_elements(simd_, new_head(row, heads_ + key_heads_ + key_head, arguments), values + place * size_,
                    size_);
    }
    for (int64_t query = 0; query < group_; ++query) {
      read_turned(row, key_head * group_ + query, arguments, queries + query * size_);
      const Totals totals = totals_of(task, query, arguments);
      totals.most = -HUGE_VALF, totals.sum = 0;
      std::fill_n(totals.mixed, size_, 0);
    }

    const int64_t end = (place + 1) * (split + 1) / splits_;
    for (int64_t first = (place + 1) * split / splits_; first < end; first += chunk_keys) {
      const int64_t count = std::min(chunk_keys, end - first);
      const float* chunk = as_floats(keys + first * size_, count, scratch);
      for (int64_t query = 0; query < group_; ++query) {
        float* weights = floats_at(scratch, weights_) + query * chunk_keys;
        simd_.dot_rows(chunk, count, size_, queries + query * size_, weights);
        weigh(weights, count, bias_of(row, key_head * group_ + query, first, arguments),
              totals_of(task, query, arguments));
      }
      chunk = as_floats(values + first * size_, count, scratch);
      for (int64_t query = 0; query < group_; ++query) {
        simd_.add_rows(chunk, count, size_, floats_at(scratch, weights_) + query * chunk_keys,
                       totals_of(task, query, arguments).mixed);
      }
    }
  }

  const float* as_floats(Elements chunk, int64_t count, std::byte* scratch) const {
    if (chunk.dtype() == DType::F32) return chunk.data<float>();
    copy_elements(simd_, chunk, floats_at(scratch, widened_), count * size_);
    return floats_at(scratch, widened_);
  }

  Lanes bias_of(int64_t row, int64_t head, int64_t key, const Arguments& arguments) const {
    static constexpr float no_bias = 0;
    if (bias_heads_ == 0) return {&no_bias, true};
    return static_cast<const float*>(arguments.inputs.back()) +
           (row * bias_heads_ + head % bias_heads_) * capacity_ + key;
  }

  /// Turns scores into weights.
  void weigh(float* scores, int64_t count, Lanes bias, Totals totals) const {
    float most = totals.most;
    const float sum = simd_.exponentiate_scores(scores, static_cast<float>(op_.scale), bias, count, most);
    raise_to(most, totals);
    totals.sum += sum;
  }

  void raise_to(float most, Totals totals) const {
    if (most <= totals.most) return;
    const float decay = std::exp(totals.most - most);
    totals.most = most, totals.sum *= decay;
    for (int64_t i = 0; i < size_; ++i) totals.mixed[i] *= decay;
  }

  void merge(int64_t head, const Arguments& arguments) const {
    const int64_t first = head / group_ * splits_;
    const Totals all = totals_of(first, head % group_, arguments);
    for (int64_t task = first + 1; task < first + splits_; ++task) {
      const Totals part = totals_of(task, head % group_, arguments);
      raise_to(part.most, all), raise_to(all.most, part);
      all.sum += part.sum;
      for (int64_t i = 0; i < size_; ++i) all.mixed[i] += part.mixed[i];
    }
    const float factor = all.sum == 0 && op_.zero_masked_rows ? 0 : 1 / all.sum;
    for (int64_t i = 0; i < size_; ++i) all.mixed[i] *= factor;
    copy_elements(simd_, all.mixed, type_.at(arguments.outputs[0]) + head * size_, size_);
  }

  const Simd& simd_;
  CachedAttention op_;
  Elements type_;
  int64_t rows_, key_heads_, capacity_, size_, heads_, group_;
  /// 0 without a bias.
  int64_t bias_heads_;
  int64_t splits_, task_floats_;
  /// Places in the scratch memory.
  int64_t queries_, widened_, weights_;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  const auto* plain = problem.as<PlainProblem>();
  if (plain == nullptr || plain->op.as<CachedAttention>() == nullptr) return "another operator";
  if (!widens_to_f32(plain->inputs[0].dtype)) return "not f32 or a narrow float";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<CachedAttentionLaunch>(*problem.as<PlainProblem>(), host);
}

}  // namespace

const Method cached_attention_method = {"cached_attention", refusal, launch};

}  // namespace ferrule::cpu
