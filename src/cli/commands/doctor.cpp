#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "base/nvtx.hpp"
#include "base/settings.hpp"
#include "cli/commands.hpp"
#include "cli/compare.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "cli/storage_findings.hpp"
#include "ops/evaluate.hpp"
#include "ops/random_tensor.hpp"
#include "ops/text.hpp"
#include "target/cuda/diagnose.hpp"

namespace ferrule::cli {
namespace {

using enum Finding::State;

/// It calls on each library, and on a generated kernel.
constexpr std::string_view trial_graph = R"(
input %x: f32[2, 8, 8, 16]
%features = reshape[[128, 32]](relu(conv[pad_before=[1, 1], pad_after=[1, 1]](%x, f32[32, 3, 3, 16]{random 1})))
output y = softmax[1](mul(matmul(%features, f32[32, 16]{random 2}), 0.05))
)";

Finding try_out(TargetKind target, const std::string& fix) {
  const std::string subject = "Trial run";
  try {
    const Graph graph = parse_graph(trial_graph);
    const Tensors inputs = {random_tensor(DType::F32, evaluate(graph.inputs()[0].value.shape()), 0)};
    Context context(compile(graph.clone(), {.target = target, .fast_math = false}));
    const double error = compare(evaluate(graph, inputs)[0], context.run(inputs)[0], std::nullopt).rms;
    if (error <= verify_tolerance(DType::F32)) return {Fine, subject, "a small model gives the right result"};
    return {Faulty, subject, format("a small model is wrong by {:.3g}", error), fix};
  } catch (const Error& error) {
    return {Faulty, subject, error.what(), fix};
  }
}

Findings cpu_findings() {
  const std::shared_ptr<Target> cpu = open_target(TargetKind::Cpu);
  std::set<std::string> libraries;
  for (const auto& solver : cpu->solvers()) libraries.insert(solver->library());
  libraries.erase("");
  return {
      {Fine, "Device", cpu->device().description()},
      {Fine, "Libraries", libraries.empty() ? "none: this build has only its own kernels" : join(libraries)},
      try_out(TargetKind::Cpu,
              "unset the settings that exclude solvers; otherwise report it, with this page")};
}

bool has_fine(const Findings& findings, std::string_view subject) {
  return std::ranges::any_of(findings,
                             [&](const Finding& f) { return f.subject == subject && f.state == Fine; });
}

/// A machine may lack a GPU, unless one is asked for. One that has a card should have all that goes with it.
Findings gpu_findings(bool is_required) {
  Findings findings = cuda::diagnose();
  const bool has_card = has_fine(findings, "Card 0");
  for (Finding& finding : findings) {
    if (finding.state == Absent && (has_card || is_required)) finding.state = Faulty;
  }
  if (has_card && has_fine(findings, "Driver") && has_fine(findings, "NVRTC")) {
    findings.push_back(
        try_out(TargetKind::Gpu,
                "see that nvidia-smi shows free memory, and that the libraries above are all for one "
                "version of CUDA"));
  }
  findings.push_back(has_nvtx() ? Finding{Fine, "NVTX", "ranges are built in"}
                                : Finding{Absent, "NVTX", "its headers were not found",
                                          "for ranges in Nsight, build again with the whole CUDA toolkit"});
  return findings;
}

/// Returns how many are faulty.
int64_t print_findings(std::string_view title, const Findings& findings) {
  constexpr std::array states = {"ok", "absent", "PROBLEM"};
  print("\n{}", title);
  for (const auto& [state, subject, text, fix] : findings) {
    print("  {:<9}{:<18}{}", states.at(static_cast<size_t>(state)), subject, one_line(text));
    if (state != Fine) print("  {:<27}fix: {}", "", one_line(fix));
  }
  return std::ranges::count(findings, Faulty, &Finding::state);
}

}  // namespace

FlagGroup doctor_flags(Options& o) {
  return {"Options", {{"--gpu", "", "Count it as a problem if no GPU is ready", [&o](const Words&) {
                         o.compile.target = TargetKind::Gpu;
                       }}}};
}

bool doctor_command(const Options& options) {
  print("Ferrule {}", FERRULE_VERSION);
  const Findings storage = storage_findings();
  // A trial run would set a damaged database aside, which is for the user to decide.
  setenv(std::string(name_of(Setting::DisableFindDb)).c_str(), "1", 1);
  int64_t problems = print_findings("CPU", cpu_findings());
  const Findings gpu = gpu_findings(options.compile.target == TargetKind::Gpu);
  problems += print_findings("GPU", gpu);
  problems += print_findings("Storage", storage);
  const std::string count = problems == 0   ? "No problems"
                            : problems == 1 ? "1 problem"
                                            : format("{} problems", problems);
  print("\n{}. {}.", count, has_fine(gpu, "Trial run") ? "The GPU is ready" : "No GPU is ready");
  return problems == 0;
}

}  // namespace ferrule::cli
