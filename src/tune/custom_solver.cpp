#include "tune/custom_solver.hpp"

#include "ops/custom.hpp"

namespace ferrule {
namespace {

Tensors tensors_at(const Types& types, std::span<void* const> buffers) {
  Tensors tensors;
  for (size_t i = 0; i < types.size(); ++i) {
    tensors.emplace_back(types[i].dtype, evaluate(types[i].shape),
                         std::shared_ptr<void>(std::shared_ptr<void>(), buffers[i]));
  }
  return tensors;
}

Tensors like(const Tensors& tensors) {
  Tensors fresh;
  for (const Tensor& tensor : tensors) fresh.emplace_back(tensor.dtype(), tensor.shape());
  return fresh;
}

std::string describe(const Types& types) {
  return join(types, ", ", [](const Type& type) { return to_string(type); });
}

class CustomLaunch final : public Launch {
 public:
  CustomLaunch(PlainProblem problem, bool device_is_host, bool can_record)
      : problem_(std::move(problem)),
        definition_(*problem_.op.as<Custom>()->definition),
        node_(*problem_.op.as<Custom>()->node),
        way_(device_is_host                   ? Way::OnHost
             : definition_.abilities().on_gpu ? Way::OnGpu
                                              : Way::ThroughHost),
        is_recordable_(can_record && way_ == Way::OnGpu && definition_.abilities().is_recordable) {}

  void issue(Queue& queue, const Arguments& arguments) const override {
    const Tensors inputs = tensors_at(problem_.inputs, arguments.inputs);
    const Tensors outputs = tensors_at(problem_.outputs, arguments.outputs);
    switch (way_) {
      case Way::OnHost: return definition_.run_on_host(node_, inputs, outputs);
      case Way::OnGpu: return definition_.run_on_gpu(node_, inputs, outputs, queue.stream());
      case Way::ThroughHost: return run_through_host(queue, inputs, outputs);
    }
  }

  bool is_recordable() const override { return is_recordable_; }
  std::string detail() const override { return way_ == Way::ThroughHost ? "through the host" : ""; }

 private:
  enum class Way { OnHost, OnGpu, ThroughHost };

  void run_through_host(Queue& queue, const Tensors& inputs, const Tensors& outputs) const {
    const Tensors host_inputs = like(inputs), host_outputs = like(outputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      queue.download(host_inputs[i].data(), inputs[i].data(), inputs[i].bytes());
    definition_.run_on_host(node_, host_inputs, host_outputs);
    for (size_t i = 0; i < outputs.size(); ++i)
      queue.upload(outputs[i].data(), host_outputs[i].data(), outputs[i].bytes());
  }

  PlainProblem problem_;
  const CustomOperator& definition_;
  const CustomNode& node_;
  Way way_;
  bool is_recordable_;
};

/// A shape function may have treated an open size as a number, and its operator would then overrun a buffer.
void check_shape_function(const PlainProblem& sized) {
  const Custom& op = *sized.op.as<Custom>();
  const Types actual = op.definition->infer(*op.node, sized.inputs);
  if (actual == sized.outputs) return;
  fail("node {}: for {} its shape function gives {}, but with open sizes it gave {}, which is {} here",
       quote(op.node->name), describe(sized.inputs), describe(actual), describe(op.results),
       describe(sized.outputs));
}

class CustomSolver final : public Solver {
 public:
  CustomSolver(Device& device, bool can_record) : is_host_(device.is_host()), can_record_(can_record) {}

  std::string_view name() const override { return "custom"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* plain = problem.as<PlainProblem>();
    if (plain == nullptr || plain->op.as<Custom>() == nullptr) return "another operator";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    const Custom& op = *problem.as<PlainProblem>()->op.as<Custom>();
    if (is_host_ && !op.definition->abilities().on_host)
      fail("node {}: its operator has only a GPU function; compile for the GPU", quote(op.node->name));
    return make_kernel_for_each_size(problem, [this](const Problem& sized) {
      check_shape_function(*sized.as<PlainProblem>());
      return std::make_unique<CustomLaunch>(*sized.as<PlainProblem>(), is_host_, can_record_);
    });
  }

 private:
  bool is_host_, can_record_;
};

}  // namespace

std::unique_ptr<Solver> make_custom_solver(Device& device, bool can_record) {
  return std::make_unique<CustomSolver>(device, can_record);
}

}  // namespace ferrule
