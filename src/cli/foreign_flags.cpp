// MIGraphX's flags that the help leaves out: those that are refused, and those of its accuracy scripts.
#include <array>

#include "base/error.hpp"
#include "cli/flag_values.hpp"
#include "cli/flags.hpp"

namespace ferrule::cli {

FlagGroup refused_flags() {
  FlagGroup group;
  const auto refuse = [&](std::initializer_list<const char*> flags, const char* reason) {
    for (const char* names : flags)
      group.flags.push_back({names, "", "", [reason](const Words&) { fail("{}", reason); }});
  };
  refuse({"--migraphx-json"},
         "this reads MIGraphX's own instructions; give Ferrule the model, or a program saved by `ferrule "
         "compile -o`");
  refuse({"--strip-context"},
         "this edits MIGraphX's own format; a program saved by `ferrule compile -o` opens on any device");
  refuse({"--mlir"}, "Ferrule has no MLIR; FERRULE_DISABLE_SOLVERS chooses among its solvers");
  refuse({"--cpp", "--py", "--python"},
         "this writes code for MIGraphX's own API; --text shows Ferrule's graph");
  refuse({"--ort-sha"},
         "Ferrule is not paired with an ONNX Runtime build; `ferrule doctor` shows its libraries");
  refuse(
      {"--provider", "--ort-run", "--ort-logging", "--ort-disable-affinity"},
      "this is for ONNX Runtime; `ferrule verify` compares with Ferrule's reference, and `ferrule test` with "
      "stored outputs");
  refuse({"--fpga"}, "Ferrule's targets are --gpu, --cpu and --ref");
  return group;
}

FlagGroup script_target_flags(Options& o) {
  const auto take_target = [&o](const Words& words) {
    constexpr std::array<std::pair<std::string_view, TargetKind>, 3> targets = {
        {{"gpu", TargetKind::Gpu}, {"cpu", TargetKind::Cpu}, {"ref", TargetKind::Ref}}};
    if (o.compile.target != TargetKind::Best) fail("the target is given twice");
    for (const auto& [name, kind] : targets) {
      if (words[0] == name) o.compile.target = kind;
    }
    if (o.compile.target == TargetKind::Best) fail("{} is not gpu, cpu or ref", quote(words[0]));
  };
  return {"",
          {{"--target", "NAME", "", take_target},
           {"--exhaustive_tune", "", "", [&o](const Words&) { o.compile.exhaustive_tune = true; }},
           {"--disable-offload-copy", "", "", [&o](const Words&) { o.offload_copy = false; }}}};
}

FlagGroup script_comparison_flags(Options& o) {
  const auto take_tolerance = [&o](const Words& words) {
    const double tolerance = parse_tolerance(words[0]);
    for (std::optional<double>* bound : {&o.rms_tol, &o.atol, &o.rtol}) *bound = bound->value_or(tolerance);
  };
  return {"",
          {{"--tolerance", "X", "", take_tolerance},
           {"--verbose,--show-test-data", "", "", [&o](const Words&) { o.shows_values = true; }}}};
}

}  // namespace ferrule::cli
