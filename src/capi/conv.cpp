// Find and run, for one convolution.
#include <array>

#include "base/parallel.hpp"
#include "capi/conv_problem.hpp"
#include "capi/copy.hpp"
#include "capi/lanes.hpp"
#include "capi/options.hpp"
#include "capi/status.hpp"
#include "capi/storage.hpp"
#include "plan/memory.hpp"
#include "tune/families.hpp"

using namespace ferrule;
using namespace ferrule::capi;

struct ferrule_conv {
 public:
  ferrule_conv(ConvProblem work, const CompileOptions& options)
      : problem_{std::move(work), options.fast_math},
        threads_(options.threads),
        target_(open_target(options.target, options.threads)) {
    if (options.target == TargetKind::Ref)
      fail("the reference target has no convolution solvers; use the CPU");
  }

  /// Builds only as many as are wanted.
  std::vector<const ferrule_conv_solution*> find(Effort effort, size_t wanted) {
    // Searches that ran side by side would time each other.
    static std::mutex searching;
    std::unique_lock alone(searching, std::defer_lock);
    if (effort != Effort::Immediate) alone.lock();
    const ThreadLimit limit(threads_);
    Ranking ranking = rank_solvers(problem_, *target_, {.effort = effort});

    std::vector<const ferrule_conv_solution*> found;
    for (const Candidate& candidate : std::exchange(ranking.candidates, {})) {
      try {
        if (found.size() < wanted) found.push_back(&solution_for(candidate));
      } catch (const Declined& reason) {
        ranking.exclusions.push_back({candidate.solver, reason.what()});
      }
    }
    if (found.empty()) ranking.fail_for_lack_of_solver(problem_);
    const std::lock_guard lock(mutex_);
    best_ = found[0];
    return found;
  }

  /// `tensors` are x, w and y.
  void run(const ferrule_conv_solution* chosen, const std::array<void*, 3>& tensors, void* workspace,
           int64_t workspace_bytes, void* stream) {
    const Launch& launch = launch_of(chosen != nullptr ? chosen : best());
    const int64_t needed = launch.workspace_bytes();
    if (workspace != nullptr && workspace_bytes < needed)
      fail("the workspace has {} bytes, but this solution needs {}", workspace_bytes, needed);

    const CallersStream queued_in = is_on_gpu() ? CallersStream(stream) : std::nullopt;
    const auto lane = queues_.take(queued_in);
    std::unique_ptr<Queue>& queue = *lane;
    if (!queue) queue = target_->device().create_queue();
    const Attachment attachment(*queue, queued_in);

    const auto& work = *problem_.as<ConvProblem>();
    const auto operand = [&](const View& view) {
      void* given = tensors[&view == &work.x ? 0 : &view == &work.w ? 1 : 2];
      const int64_t alignment = is_on_gpu() ? MemoryPlan::alignment : byte_size(view.dtype);
      return buffer(given, byte_size(view.dtype, product(view.shape).value()), alignment, stream);
    };
    const Buffer a = operand(work.input(0)), b = operand(work.input(1)), result = operand(work.result());
    const Buffer scratch = buffer(workspace, needed, MemoryPlan::alignment, stream);
    for (const Buffer* input : {&a, &b}) {
      if (input->stand_in) queue->copy(input->used, input->given, input->bytes);
    }
    const ThreadLimit limit(threads_);
    launch.issue(*queue, {std::array{a.used, b.used}, {&result.used, 1}, scratch.used});
    if (result.stand_in) queue->copy(result.given, result.used, result.bytes);
  }

 private:
  struct Solution : ferrule_conv_solution {
    std::string configuration;
    std::shared_ptr<const Kernel> kernel;
    std::shared_ptr<const Launch> launch;
  };

  /// The caller's memory, or else some of ours where that is missing or not aligned.
  struct Buffer {
    void *given, *used;
    int64_t bytes;
    OwnedTensor stand_in = {};
  };

  bool is_on_gpu() const { return !target_->device().is_host(); }

  Buffer buffer(void* given, int64_t bytes, int64_t alignment, void* stream) const {
    if (given != nullptr)
      check_on_gpu({{.data = static_cast<std::byte*>(given), .bytes = bytes, .is_on_host = !is_on_gpu()}},
                   target_->device());
    if (bytes == 0 || (given != nullptr && reinterpret_cast<uintptr_t>(given) % alignment == 0))
      return {given, given, bytes};
    OwnedTensor ours = stock_->allocate(DType::U8, {&bytes, 1},
                                        is_on_gpu() ? FERRULE_MEMORY_GPU : FERRULE_MEMORY_HOST, stream);
    return {given, ours.view().data, bytes, std::move(ours)};
  }

  /// Throws Declined.
  const Solution& solution_for(const Candidate& candidate) {
    const ConvSolverEntry& entry = *find_conv_solver(candidate.solver->name());
    Solution fresh = {
        {entry.name.data(), entry.id, candidate.basis != Candidate::Basis::Estimate, candidate.ms},
        candidate.configuration};
    const std::lock_guard lock(mutex_);
    for (const Solution& known : solutions_) {
      if (known.solver_id != fresh.solver_id || known.configuration != fresh.configuration) continue;
      if (known.milliseconds == fresh.milliseconds) return known;
      fresh.kernel = known.kernel, fresh.launch = known.launch;
    }
    if (!fresh.launch) {
      fresh.kernel = candidate.solver->build(problem_, candidate.configuration);
      target_->finish_builds();
      fresh.launch = fresh.kernel->bind({});
    }
    fresh.workspace_bytes = fresh.launch->workspace_bytes();
    return solutions_.emplace_back(std::move(fresh));
  }

  const ferrule_conv_solution* best() {
    if (const std::lock_guard lock(mutex_); best_ != nullptr) return best_;
    return find(Effort::Immediate, 1)[0];
  }

  const Launch& launch_of(const ferrule_conv_solution* chosen) {
    const std::lock_guard lock(mutex_);
    for (const Solution& known : solutions_) {
      if (&known == chosen) return *known.launch;
    }
    fail("the solution is not one that ferrule_conv_find gave for this convolution");
  }

  Problem problem_;
  int threads_;
  std::shared_ptr<Target> target_;
  std::mutex mutex_;
  std::deque<Solution> solutions_;
  const ferrule_conv_solution* best_ = nullptr;
  std::shared_ptr<Stock> stock_ = std::make_shared<Stock>(16);
  /// Last, since a queue waits for its work as it dies.
  Lanes<std::unique_ptr<Queue>> queues_;
};

ferrule_status ferrule_conv_create(ferrule_conv_direction direction, const ferrule_tensor* x,
                                   const ferrule_tensor* w, const ferrule_tensor* y, const int64_t* pads,
                                   const int64_t* strides, const int64_t* dilations, int64_t groups,
                                   const ferrule_options* options, ferrule_conv** conv) {
  return guarded([&] {
    ferrule_conv*& result = required(conv, "conv");
    CompileOptions settled;
    options_at(options).apply(settled);
    result = new ferrule_conv(conv_problem(direction, required(x, "x"), required(w, "w"), required(y, "y"),
                                           pads, strides, dilations, groups),
                              settled);
  });
}

void ferrule_conv_free(ferrule_conv* conv) {
  guarded([&] { delete conv; });
}

ferrule_status ferrule_conv_find(ferrule_conv* conv, ferrule_effort effort,
                                 const ferrule_conv_solution** solutions, size_t capacity, size_t* count) {
  return guarded([&] {
    required(solutions, "solutions"), required(count, "count");
    if (effort < FERRULE_EFFORT_IMMEDIATE || effort > FERRULE_EFFORT_TUNE)
      fail("{} is not a ferrule_effort", effort);
    if (capacity == 0) fail("there must be room for a solution");
    constexpr std::array efforts = {Effort::Immediate, Effort::Find, Effort::Tune};
    const auto found = required(conv, "conv").find(efforts[effort], capacity);
    std::ranges::copy(found, solutions);
    *count = found.size();
  });
}

ferrule_status ferrule_conv_run(ferrule_conv* conv, const ferrule_conv_solution* solution, void* x, void* w,
                                void* y, void* workspace, int64_t workspace_bytes, void* stream) {
  return guarded([&] {
    if (x == nullptr || w == nullptr || y == nullptr) fail("x, w or y is NULL");
    required(conv, "conv").run(solution, {x, w, y}, workspace, workspace_bytes, stream);
  });
}
