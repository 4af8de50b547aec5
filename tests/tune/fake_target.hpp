// Solvers whose estimates, times and faults a test dictates. Their arithmetic is the CPU's.
#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "api/compile.hpp"

namespace ferrule {

struct FakeSolver final : Solver {
  struct Behaviour {
    double sleep_ms = 0;
    bool writes_nothing = false, fails = false;
    /// Extra sleep in its first calls, as on a machine that was busy just then.
    double early_sleep_ms = 0;
    int early_calls = 0;
  };

  FakeSolver(std::string_view its_name, const Target& cpu) : label(its_name), cpu_(cpu) {}

  std::string_view name() const override { return label; }
  std::optional<std::string> refusal(const Problem& /*problem*/) const override { return std::nullopt; }
  double estimate_ms(const Problem& /*problem*/) const override { return estimate; }
  std::string library() const override { return library_name; }
  int version() const override { return revision; }

  /// A find tries only the default.
  std::vector<std::string> configurations(const Problem& /*problem*/, Effort effort) const override {
    std::vector<std::string> names;
    for (const auto& entry : behaviours) names.push_back(entry.first);
    return effort == Effort::Tune ? names : std::vector<std::string>();
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    return make_kernel_for_each_size(problem, [this, configuration](const Problem& sized) {
      auto launch = std::make_unique<FakeLaunch>();
      const std::string_view plain = sized.as<ConvProblem>() ? "ConvDirectNaive" : "tiles";
      launch->real = (*std::ranges::find(cpu_.solvers(), plain, &Solver::name))->build(sized, "")->bind({});
      launch->behaviour = behaviours.at(configuration);
      launch->calls = &calls[configuration];
      return launch;
    });
  }

  std::string_view label;
  double estimate = 0.01;
  std::string library_name;
  int revision = 1;
  /// By configuration.
  std::map<std::string, Behaviour> behaviours = {{"", {}}};
  mutable std::map<std::string, int> calls;

 private:
  struct FakeLaunch final : Launch {
    std::unique_ptr<Launch> real;
    Behaviour behaviour;
    int* calls = nullptr;

    int64_t workspace_bytes() const override { return real->workspace_bytes(); }
    void issue(Queue& queue, const Arguments& arguments) const override {
      ++*calls;
      if (behaviour.fails) throw RunError("the library failed");
      if (!behaviour.writes_nothing) real->issue(queue, arguments);
      const double ms = behaviour.sleep_ms + (*calls <= behaviour.early_calls ? behaviour.early_sleep_ms : 0);
      std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(ms));
    }
  };

  const Target& cpu_;
};

class FakeTarget final : public Target {
 public:
  /// Databases know it by its `description`.
  explicit FakeTarget(std::string description) : device_(make_host_device(std::move(description), 1)) {}

  std::string_view name() const override { return "cpu"; }
  Device& device() const override { return *device_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }

  FakeSolver& add(std::string_view name, double estimate_ms, double sleep_ms) {
    auto solver = std::make_unique<FakeSolver>(name, *cpu_);
    solver->estimate = estimate_ms;
    solver->behaviours[""].sleep_ms = sleep_ms;
    FakeSolver& added = *solver;
    solvers_.push_back(std::move(solver));
    return added;
  }

 private:
  std::shared_ptr<Target> cpu_ = open_target(TargetKind::Cpu, 1);
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Solver>> solvers_;
};

}  // namespace ferrule
