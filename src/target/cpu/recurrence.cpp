// A recurrent layer as one step. Each thread takes some sequences through all times, with the weights in its
// cache.
#include "ops/recurrence.hpp"

#include "target/cpu/gemm/panels.hpp"
#include "target/cpu/simd/kernels.hpp"
#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

/// Larger weights would not stay in one core's cache, and are better shared out anew at each time.
constexpr int64_t most_weights = 1 << 18;
constexpr int64_t most_sequences = 12;

class RecurrenceLaunch final : public Launch {
 public:
  RecurrenceLaunch(const PlainProblem& problem, const Host& host)
      : simd_(host.simd),
        op_(*problem.op.as<Recurrence>()),
        times_(problem.inputs[0].shape[0].value()),
        batch_(problem.inputs[0].shape[1].value()),
        hidden_(problem.inputs[1].shape[1].value()),
        weights_{simd_, hidden_, op_.gates() * hidden_} {
    for (int64_t i = 0; i < most_sequences; ++i) rows_.push_back(i * op_.states() * hidden_);
    const double cycles =
        static_cast<double>(times_ * batch_) * static_cast<double>(weights_.size()) / simd_.lanes;
    Scratch scratch;
    scratch.reserve_floats(most_sequences * weights_.columns);
    shares_ = {batch_, std::min(batch_, useful_threads(host, cycles)), scratch.bytes()};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(arguments.workspace, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t first = begin; first < end; first += most_sequences)
        recur(first, std::min(most_sequences, end - first), arguments, floats_at(scratch, 0));
    });
  }

  int64_t workspace_bytes() const override { return shares_.workspace_bytes(); }

  std::optional<Packing> packing(int input) const override {
    if (input != 1) return std::nullopt;
    return Packing{
        .key = format("panels of {} in {}x{}, transposed", simd_.panel_width, hidden_, weights_.columns),
        .bytes = byte_size(DType::F32, weights_.size()),
        .pack = [panels = weights_](const Tensor& constant, void* packed) {
          panels.pack({constant.data<float>(), 1, panels.depth}, static_cast<float*>(packed));
        }};
  }

 private:
  void recur(int64_t first, int64_t count, const Arguments& arguments, float* gates) const {
    const auto input = [&](int slot) { return static_cast<const float*>(arguments.inputs[slot]); };
    const int64_t width = weights_.columns, state_size = op_.states() * hidden_;
    const Run run = {0, hidden_};
    const float* states = input(2) + first * state_size;
    for (int64_t time = 0; time < times_; ++time) {
      for (int64_t panel = 0; panel < weights_.count(); ++panel) {
        // To and fro, so that each time starts with the panels that the cache still holds.
        const int64_t column = (time % 2 == 0 ? panel : weights_.count() - 1 - panel) * simd_.panel_width;
        const Addend bias = {input(3) + column, 0};
        simd_.multiply({states,
                        std::span(rows_).first(count),
                        {&run, 1},
                        input(1) + weights_.start(column),
                        weights_.used(column)},
                       {gates + column, width, {&bias, 1}});
      }
      const int64_t row = time * batch_ + first;
      float* const next = static_cast<float*>(arguments.outputs[0]) + row * state_size;
      for (int64_t i = 0; i < count; ++i)
        step(input(0) + (row + i) * width, gates + i * width, states + rows_[i], next + rows_[i]);
      states = next;
    }
  }

  /// `gates` holds what the weights made of the last output.
  void step(const float* given, float* gates, const float* states, float* next) const {
    const int64_t h = hidden_;
    const auto set = [&](float* out, MapKernel kernel, const float* a, const float* b, int64_t parts = 1) {
      kernel(a, b, {}, out, parts * h);
    };
    set(gates, add_, gates, given, op_.cell == Cell::Gru ? 2 : op_.gates());
    if (op_.cell == Cell::Rnn) return set(next, tanh_, gates, nullptr);
    set(gates, sigmoid_, gates, nullptr, op_.gates() - 1);
    float* const candidate = gates + (op_.gates() - 1) * h;
    if (op_.cell == Cell::Gru) {
      static constexpr float one = 1;
      set(candidate, multiply_, candidate, gates + h), set(candidate, add_, candidate, given + 2 * h);
      set(candidate, tanh_, candidate, nullptr), set(next, multiply_, gates, states);
      subtract_({&one, true}, gates, {}, gates, h);
      set(candidate, multiply_, candidate, gates), set(next, add_, next, candidate);
      return;
    }
    float* const memory = next + h;
    set(candidate, tanh_, candidate, nullptr), set(candidate, multiply_, candidate, gates);
    set(memory, multiply_, gates + 2 * h, states + h), set(memory, add_, memory, candidate);
    set(next, tanh_, memory, nullptr), set(next, multiply_, next, gates + h);
  }

  MapKernel kernel(Fn fn) const { return map_kernel(simd_, fn, DType::F32); }

  const Simd& simd_;
  MapKernel add_ = kernel(Fn::Add), subtract_ = kernel(Fn::Sub), multiply_ = kernel(Fn::Mul),
            sigmoid_ = kernel(Fn::Sigmoid), tanh_ = kernel(Fn::Tanh);
  Recurrence op_;
  int64_t times_, batch_, hidden_;
  Panels weights_;
  /// Where each sequence's states start.
  Ints rows_;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  const auto* plain = problem.as<PlainProblem>();
  if (plain == nullptr || plain->op.as<Recurrence>() == nullptr) return "another operator";
  const Type& weights = plain->inputs[1];
  if (weights.dtype != DType::F32 || !plain->is_constant.at(1) || !known_le(weights.size(), most_weights))
    return "needs constant f32 weights that fit a core's cache";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<RecurrenceLaunch>(*problem.as<PlainProblem>(), host);
}

}  // namespace

const Method recurrence_method = {"recurrence", refusal, launch};

}  // namespace ferrule::cpu
