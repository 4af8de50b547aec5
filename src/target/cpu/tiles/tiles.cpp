#include "target/cpu/tiles/tiles.hpp"

#include "target/cpu/solvers.hpp"
#include "target/cpu/tiles/split.hpp"

namespace ferrule::cpu {

Tiles::Tiles(const Region& region, const Host& host) : simd_(host.simd) {
  double cycles = 0;
  int64_t most_tasks = 1;
  for (const Region& piece : split_at_guards(region)) {
    const TileProgram& program = programs_.emplace_back(lower(piece, host));
    cycles += program.cycles;
    most_tasks = std::max(most_tasks, program.outer_steps);
    shares_.scratch_bytes = std::max(shares_.scratch_bytes, program.scratch_bytes);
  }
  shares_.tasks = shares_.threads = std::min(most_tasks, useful_threads(host, cycles));
}

void Tiles::run(const Arguments& arguments) const {
  shares_.run(arguments.workspace, [&](int64_t share, int64_t next, std::byte* scratch) {
    for (const TileProgram& program : programs_) {
      const int64_t steps = program.outer_steps, threads = shares_.threads;
      interpret(program, steps * share / threads, steps * next / threads, simd_, arguments, scratch);
    }
  });
}

std::string Tiles::describe() const {
  const TileProgram& main = *std::ranges::max_element(programs_, {}, &TileProgram::cycles);
  const bool along_row = std::ranges::count(main.row, main.tile_counter, &Loop::counter) != 0;
  return format("{}{}{}{}", std::min(main.step, main.extent), main.line > 1 ? format("x{}", main.line) : "",
                along_row ? " along the row" : "",
                programs_.size() > 1 ? format(", {} pieces", programs_.size()) : "");
}

namespace {

class TileLaunch : public Launch {
 public:
  TileLaunch(const Region& region, const Host& host) : tiles_(region, host) {}

  void issue(Queue& /*queue*/, const Arguments& arguments) const override { tiles_.run(arguments); }
  int64_t workspace_bytes() const override { return tiles_.workspace_bytes(); }
  std::string detail() const override { return tiles_.describe(); }

 private:
  Tiles tiles_;
};

Refusal refusal(const Problem& problem) {
  if (!problem.as<Region>() && !problem.as<MatMulProblem>() && !problem.as<PackedProblem>())
    return "not a region or a matrix product";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  std::optional<Region> region = as_region(problem);
  FERRULE_ASSERT(region.has_value());
  return std::make_unique<TileLaunch>(*region, host);
}

}  // namespace

const Method tiles_method = {"tiles", refusal, launch};

}  // namespace ferrule::cpu
