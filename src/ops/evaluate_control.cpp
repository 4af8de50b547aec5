// The reference semantics of the control operators.
#include "ops/control.hpp"
#include "ops/evaluate.hpp"

namespace ferrule {
namespace {

Tensors run_branch(const If& op, const Tensors& inputs, const Bindings& bindings) {
  const auto middle = inputs.begin() + std::ssize(op.then_body->inputs());
  return op.condition.evaluate(bindings) != 0
             ? evaluate_body(*op.then_body, {inputs.begin(), middle}, bindings)
             : evaluate_body(*op.else_body, {middle, inputs.end()}, bindings);
}

Tensor stacked(const Tensors& parts) {
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor whole(parts[0].dtype(), shape);
  std::byte* next = whole.data();
  for (const Tensor& part : parts) {
    check_stackable(parts[0].shape(), part.shape());
    next = std::copy_n(part.data(), part.bytes(), next);
  }
  return whole;
}

Tensors run_loop(const Loop& op, Tensors state, Bindings bindings) {
  const auto carried = static_cast<size_t>(op.carried);
  std::vector<Tensors> parts(op.results.size());
  for (int64_t left = op.trips.evaluate(bindings); left > 0; --left) {
    if (op.conditional && state[0].to_integers()[0] == 0) break;
    for (size_t i = 0; i < carried; ++i)
      define_sizes(op.defines, op.results[i].shape, state[i].shape(), bindings);
    const Tensors outputs = evaluate_body(*op.body, state, bindings);
    for (size_t i = 0; i < outputs.size(); ++i)
      (i < carried ? state[i] : parts[i].emplace_back()) = outputs[i];
  }
  state.resize(carried);
  for (size_t i = carried; i < parts.size(); ++i) {
    const Type& type = op.results[i];
    state.push_back(parts[i].empty() ? Tensor(type.dtype, empty_stack(op, type, bindings))
                                     : stacked(parts[i]));
  }
  return state;
}

template <class Control>
Tensors defining(const Control& op, Tensors results, Bindings& bindings) {
  for (size_t i = 0; i < results.size(); ++i)
    define_sizes(op.defines, op.results[i].shape, results[i].shape(), bindings);
  return results;
}

}  // namespace

Tensors evaluate_defining(const Op& op, const Tensors& inputs, Bindings& bindings) {
  if (const auto* choice = op.as<If>())
    return defining(*choice, run_branch(*choice, inputs, bindings), bindings);
  if (const auto* loop = op.as<Loop>()) return defining(*loop, run_loop(*loop, inputs, bindings), bindings);
  const auto* read = op.as<ReadSizes>();
  if (read == nullptr) return evaluate(op, inputs, bindings);
  define_sizes(*read, inputs[0].to_integers(), bindings);
  return {Tensor(DType::I64, {0})};
}

}  // namespace ferrule
