#include "cli/conv/report.hpp"

#include "cli/output.hpp"

namespace ferrule::cli {
namespace {

constexpr std::array<ConvNames, 3> direction_names = {{
    {"Forward", "fwd", "Forward Convolution", "dump_fwd_out_gpu.bin"},
    {"Backward Data", "bwdd", "Backward Convolution Data", "dump_bwd_din_gpu.bin"},
    {"Backward Weights", "bwdw", "Backward Convolution Weights", "dump_bwd_dwei_gpu.bin"},
}};

/// A 1-D convolution is shown as a 2-D one of height 1.
Ints shown_sizes(const View& view) {
  Ints sizes = evaluate({view.shape.begin() + 1, view.shape.end() - 1});
  if (sizes.size() == 1) sizes.insert(sizes.begin(), 1);
  return sizes;
}

}  // namespace

const ConvNames& names_of(Direction direction) { return direction_names.at(static_cast<size_t>(direction)); }

const ConvSolverEntry& entry_of(const Solver& solver) {
  const ConvSolverEntry* entry = find_conv_solver(solver.name());
  FERRULE_ASSERT(entry != nullptr);
  return *entry;
}

void print_solutions(const ConvNames& names, std::span<const Candidate> candidates) {
  print("{} Conv solutions available: {}", names.timing, candidates.size());
  for (const Candidate& candidate : candidates) {
    const ConvSolverEntry& entry = entry_of(*candidate.solver);
    print("- id: {} algo: {}, time: {:g} ms, ws: {}, name: {}", entry.id, static_cast<int>(entry.family),
          candidate.ms, candidate.workspace_bytes, entry.name);
  }
}

void print_wall_clock(const ConvNames& names, double ms, double auxiliary_ms, double workspace_query_ms) {
  print("Wall-clock Time {} Conv. Elapsed: {:f} ms, Auxiliary API calls: {:f} ms (GWSS: {:f})", names.timing,
        ms, auxiliary_ms, workspace_query_ms);
}

void print_solver(const ConvNames& names, const Solver& solver) {
  const ConvSolverEntry& entry = entry_of(solver);
  print("MIOpen {} Conv. Algorithm: {}, Solution: {}/{}", names.timing, static_cast<int>(entry.family),
        entry.id, entry.name);
}

void print_kernel_time(const ConvNames& names, double ms) {
  print("GPU Kernel Time {} Conv. Elapsed: {:f} ms (average)", names.timing, ms);
}

void print_stats(const ConvLayer& layer, Direction direction, double ms) {
  const Problem problem = layer.problem(direction);
  const View &input = layer.view(Operand::Input), &output = layer.view(Operand::Output);
  const Ints filter = shown_sizes(layer.view(Operand::Weights));
  const bool is_3d = filter.size() == 3;
  const double operations = operation_count(problem);
  const std::vector<Operand> operands = layer.inputs(direction);
  const int64_t read = layer.bytes(operands[0]) + layer.bytes(operands[1]);
  const int64_t written = layer.bytes(ConvLayer::result(direction));
  print("stats: name, n, c, {}, k, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs",
        is_3d ? "do, ho, wo, z, y, x" : "ho, wo, x, y");
  print("stats: {}-conv{}u{}, {}, {}, {}, {}, {}, {:.0f}, {}, {}, {:.0f}, {:.0f}, {:f}",
        names_of(direction).stats, join(filter, "x"), problem.as<ConvProblem>()->conv.window.strides[0],
        input.shape[0].value(), input.shape.back().value(), join(shown_sizes(output)),
        join(is_3d ? filter : Ints{filter[1], filter[0]}), output.shape.back().value(), operations, read,
        written, operations / ms / 1e6, static_cast<double>(read + written) / ms / 1e6, ms);
}

double conv_tolerance(DType dtype, Direction direction, Family family) {
  const double base = dtype == DType::BF16 ? 6.56e-2 : dtype == DType::F16 ? 8.2e-3 : 1.5e-6;
  const double slack = family == Family::ImplicitGemm ? 10 : 1;
  if (direction != Direction::BackwardWeights) return base * slack;
  // A long sum's order matters only where the result keeps all the accumulator's bits.
  if (dtype != DType::F32) return 2 * base;
  return 2 * base * (family == Family::Winograd ? 16 : slack);
}

bool print_verdict(const ConvNames& names, double error, double tolerance) {
  const bool passed = error < tolerance;
  if (passed) {
    print("{} Verifies OK on CPU reference ({:g} < {:g})", names.verdict, error, tolerance);
  } else {
    print("{} FAILED: {:g} > {:g}", names.verdict, error, tolerance);
  }
  return passed;
}

}  // namespace ferrule::cli
