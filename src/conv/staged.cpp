#include "conv/staged.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <ranges>

namespace ferrule::conv {
namespace {

constexpr int64_t alignment = 256;
/// More than the longest epilogue reads.
constexpr size_t most_inputs = 64;

struct BoundStage {
  std::unique_ptr<Launch> launch;
  Buffer output;
  std::array<Buffer, 2> inputs;
};

/// The workspace holds the temporaries, and after them each stage's own workspace in turn.
struct StagedLaunch final : Launch {
  std::vector<BoundStage> stages;
  /// Where each temporary starts, and where the last one ends.
  Ints offsets = {0};
  std::string description;
  std::optional<Packing> weights;

  void issue(Queue& queue, const Arguments& arguments) const override {
    auto* const workspace = static_cast<std::byte*>(arguments.workspace);
    const auto address = [&](Buffer buffer) -> void* {
      switch (buffer) {
        case Buffer::Input0: return arguments.inputs[0];
        case Buffer::Input1: return arguments.inputs[1];
        case Buffer::Output: return arguments.outputs[0];
      }
      return workspace + offsets[static_cast<int>(buffer)];
    };
    FERRULE_ASSERT(arguments.inputs.size() <= most_inputs);
    std::array<void*, most_inputs> inputs;
    std::ranges::copy(arguments.inputs, inputs.begin());
    for (const BoundStage& stage : stages) {
      std::ranges::transform(stage.inputs, inputs.begin(), address);
      void* const output = address(stage.output);
      stage.launch->issue(queue, {std::span(inputs).first(arguments.inputs.size()),
                                  {&output, 1},
                                  workspace + offsets.back(),
                                  arguments.fault,
                                  arguments.overlap});
    }
  }

  bool can_overlap() const override { return stages.size() == 1 && stages[0].launch->can_overlap(); }

  int64_t workspace_bytes() const override {
    int64_t most = 0;
    for (const BoundStage& stage : stages) most = std::max(most, stage.launch->workspace_bytes());
    return offsets.back() + most;
  }

  std::optional<Packing> packing(int input) const override {
    if (input == 1 && weights) return weights;
    const Buffer wanted = input == 0 ? Buffer::Input0 : Buffer::Input1;
    for (const BoundStage& stage : stages) {
      const auto slot = input < 2 ? std::ranges::find(stage.inputs, wanted) - stage.inputs.begin() : input;
      if (input < 2 && slot == 2) continue;
      if (auto packing = stage.launch->packing(static_cast<int>(slot))) return packing;
    }
    return std::nullopt;
  }

  bool uses_tf32() const override {
    return std::ranges::any_of(stages, [](const BoundStage& stage) { return stage.launch->uses_tf32(); });
  }

  std::string detail() const override { return description; }
};

/// The solvers of one stage. Only the best is built until it declines some sizes.
class StageKernel {
 public:
  StageKernel(Target& target, const Problem& problem, const ProductChoice& choice)
      : target_(target), problem_(problem), solvers_(target.solvers_for(problem)) {
    if (problem.as<MatMulProblem>() != nullptr && !choice.solver.empty()) {
      std::erase_if(solvers_, [&](const Solver* solver) { return solver->name() != choice.solver; });
      configuration_ = choice.configuration;
    }
    if (solvers_.empty()) throw Declined("no solver takes one of its stages");
    kernels_.push_back(solvers_[0]->build(problem_, configuration_));
  }

  std::pair<std::unique_ptr<Launch>, const Solver*> bind(const Bindings& bindings) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0;; ++i) {
      try {
        if (i == kernels_.size()) {
          kernels_.push_back(solvers_[i]->build(problem_, configuration_));
          target_.finish_builds();
        }
        return {kernels_[i]->bind(bindings), solvers_[i]};
      } catch (const Declined&) {
        if (i + 1 == solvers_.size() || i == kernels_.size()) throw;
      }
    }
  }

 private:
  Target& target_;
  const Problem& problem_;
  std::vector<const Solver*> solvers_;
  std::string configuration_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::mutex mutex_;
};

class StagedKernel final : public Kernel {
 public:
  StagedKernel(Target& target, Recipe recipe, const ProductChoice& choice) : recipe_(std::move(recipe)) {
    if (!choice.solver.empty() && recipe_.product() == nullptr) throw Declined("it has no matrix product");
    for (const Stage& stage : recipe_.stages) {
      kernels_.push_back(std::make_unique<StageKernel>(target, stage.problem, choice));
    }
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    auto launch = std::make_unique<StagedLaunch>();
    launch->weights = recipe_.weights;
    Ints& offsets = launch->offsets;
    for (const Type& type : recipe_.temporaries) {
      const int64_t bytes = byte_size(type.dtype, type.size().evaluate(bindings));
      if (bytes == 0) throw Declined("an operand is empty");
      offsets.push_back(offsets.back() + (bytes + alignment - 1) / alignment * alignment);
    }
    if (offsets.back() > workspace_limit) throw Declined("its workspace would pass 2 GiB");

    std::vector<std::string> details = {recipe_.detail};
    Bindings with_slice = bindings;
    for (int64_t slice = 0; slice < slice_count(recipe_.slices); ++slice) {
      for (int64_t rest = slice; const Dim symbol : recipe_.slices | std::views::reverse) {
        with_slice[std::string(symbol.symbol_name())] = rest % slice_count({symbol});
        rest /= slice_count({symbol});
      }
      for (size_t i = 0; i < kernels_.size(); ++i) {
        const Stage& stage = recipe_.stages[i];
        auto [bound, solver] = kernels_[i]->bind(with_slice);
        const bool is_product = &stage.problem == recipe_.product();
        if (slice == 0 && is_product) details.emplace_back(solver->name());
        if (slice == 0 && (is_product || kernels_.size() == 1)) details.push_back(bound->detail());
        launch->stages.push_back({std::move(bound), stage.output, {stage.input0, stage.input1}});
      }
    }
    std::erase(details, "");
    launch->description = join(details);
    return launch;
  }

 private:
  Recipe recipe_;
  std::vector<std::unique_ptr<StageKernel>> kernels_;
};

}  // namespace

int64_t slice_count(const Dims& symbols) {
  int64_t count = 1;
  for (const Dim symbol : symbols) count *= symbol.bounds().max + 1;
  return count;
}

Buffer Recipe::add_temporary(Type type) {
  temporaries.push_back(std::move(type));
  return static_cast<Buffer>(temporaries.size() - 1);
}

const Problem* Recipe::product() const {
  for (const Stage& stage : stages) {
    if (stage.problem.as<MatMulProblem>() != nullptr) return &stage.problem;
  }
  return nullptr;
}

std::unique_ptr<Kernel> make_staged_kernel(Target& target, Recipe recipe, const ProductChoice& choice) {
  return std::make_unique<StagedKernel>(target, std::move(recipe), choice);
}

}  // namespace ferrule::conv
