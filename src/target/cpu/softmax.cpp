#include "target/cpu/solvers.hpp"

namespace ferrule::cpu {
namespace {

/// Shorter rows are better fused with their neighbours.
constexpr int64_t shortest_row = 4097;

class SoftmaxLaunch final : public Launch {
 public:
  SoftmaxLaunch(const PlainProblem& problem, const Host& host)
      : simd_(host.simd),
        length_(problem.inputs[0].shape.back().value()),
        logarithm_(problem.op.as<Softmax>()->logarithm) {
    const int64_t size = problem.inputs[0].size().value(), rows = size / length_;
    shares_ = {rows, std::min(rows, useful_threads(host, static_cast<double>(size)))};
  }

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    shares_.run(nullptr, [&](int64_t begin, int64_t end, std::byte* /*scratch*/) {
      for (int64_t at = begin * length_; at < end * length_; at += length_) {
        simd_.softmax(static_cast<const float*>(arguments.inputs[0]) + at,
                      static_cast<float*>(arguments.outputs[0]) + at, length_, logarithm_);
      }
    });
  }

 private:
  const Simd& simd_;
  int64_t length_;
  bool logarithm_;
  Shares shares_;
};

Refusal refusal(const Problem& problem) {
  const auto* plain = problem.as<PlainProblem>();
  if (plain == nullptr || plain->op.as<Softmax>() == nullptr) return "another operator";
  const Type& x = plain->inputs[0];
  if (x.dtype != DType::F32 || plain->op.as<Softmax>()->axis != x.rank() - 1 ||
      !known_le(shortest_row, x.shape.back()))
    return "not long rows of f32";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  return std::make_unique<SoftmaxLaunch>(*problem.as<PlainProblem>(), host);
}

}  // namespace

const Method softmax_method = {"softmax", refusal, launch};

}  // namespace ferrule::cpu
