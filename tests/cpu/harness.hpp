#pragma once

#include "runtime/context.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"
#include "target/cpu/simd/simd.hpp"

namespace ferrule {

struct Conditions {
  /// The solver that some step must use, and those to leave out.
  std::string_view solver = "tiles", without = {};
  bool fast_math = false;
  Bindings sizes = {};
  /// Random if empty.
  Tensors inputs = {};
  std::optional<double> tolerance = std::nullopt;
  size_t most_steps = SIZE_MAX;
  std::span<const cpu::Simd> instruction_sets = cpu::supported_simd();
};

/// Compiles a graph in text form for every instruction set that this processor has, and for one thread and
/// three. Each must match the reference loops, and our own solvers must give the same bits on any threads.
void expect_matches_reference(const std::string& text, const Conditions& conditions = {});

/// For two threads, under fast math, and run once.
std::unique_ptr<Context> run_on_cpu(const std::string& text, const Tensors& inputs,
                                    std::string_view without = {},
                                    const cpu::Simd& simd = cpu::supported_simd().front());

}  // namespace ferrule
