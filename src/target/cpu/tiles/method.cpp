#include "target/cpu/solvers.hpp"
#include "target/cpu/tiles/program.hpp"

namespace ferrule::cpu {
namespace {

class TileLaunch : public Launch {
 public:
  TileLaunch(const Region& region, const Host& host) : simd_(host.simd), program_(lower(region, host)) {}

  void issue(Queue& /*queue*/, const Arguments& arguments) const override { run(program_, simd_, arguments); }
  int64_t workspace_bytes() const override { return program_.shares.workspace_bytes(); }
  std::string detail() const override {
    const bool along_row = std::ranges::count(program_.row, program_.tile_counter, &Loop::counter) != 0;
    return format("{} lanes{}", program_.cuts[1], along_row ? " of the row" : "");
  }

 private:
  const Simd& simd_;
  TileProgram program_;
};

Refusal refusal(const Problem& problem) {
  if (problem.as<AttentionProblem>() || problem.as<PlainProblem>()) return "not a region or a contraction";
  return std::nullopt;
}

std::unique_ptr<Launch> launch(const Problem& problem, const Host& host) {
  std::optional<Region> region = as_region(problem);
  FERRULE_ASSERT(region.has_value());
  return std::make_unique<TileLaunch>(simplified(std::move(*region)), host);
}

}  // namespace

const Method tiles_method = {"tiles", refusal, launch};

}  // namespace ferrule::cpu
