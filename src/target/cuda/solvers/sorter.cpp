#include "target/cuda/solvers/sorter.hpp"

#include <algorithm>
#include <bit>

#include "sym/dim.hpp"
#include "target/cuda/emit/source.hpp"

namespace ferrule::cuda {
namespace {

constexpr int tile_threads = 512, merge_threads = 256;
/// 32 KiB of shared memory.
constexpr int slots = 2048, entry_bytes = 16;

struct Runs {
  int64_t width, per_row;
};

}  // namespace

Sorter::Sorter(Gpu& gpu, DType dtype)
    : sort_tiles_(gpu.request(assemble({.family = "sort_tiles",
                                        .header = "top_k.cuh",
                                        .parameter = format(": SortTilesParams<{}> {{}}", name_of(dtype)),
                                        .threads = tile_threads,
                                        .body = format("  sort_tiles<{}, {}>(p);\n", tile_threads, slots)}))),
      merge_runs_(gpu.request(assemble({.family = "merge_runs",
                                        .header = "top_k.cuh",
                                        .parameter = ": MergeRunsParams {}",
                                        .threads = merge_threads,
                                        .body = format("  merge_runs<{}>(p);\n", merge_threads)}))) {}

void Sorter::append(LaunchSequence& sequence, const Job& job) const {
  const auto tile = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(job.length, slots)));
  std::vector<Runs> passes = {{std::min(job.k, tile), ceil_div(job.length, tile).value()}};
  int64_t most_entries = 0;
  while (passes.back().per_row > 1) {
    const Runs last = passes.back();
    most_entries = std::max(most_entries, job.rows * last.per_row * last.width);
    passes.push_back({std::min(job.k, 2 * last.width), (last.per_row + 1) / 2});
  }
  const std::array buffers = {sequence.reserve(most_entries * entry_bytes),
                              sequence.reserve(most_entries * entry_bytes)};

  for (size_t pass = 0; pass < passes.size(); ++pass) {
    const Runs to = passes[pass];
    const int64_t runs = job.rows * to.per_row;
    std::vector<Word> words = {buffers[pass % 2],
                               job.positions,
                               Word::number(to.per_row == 1),
                               Word::number(to.width),
                               Word::number(to.per_row),
                               Word::number(job.rows)};
    if (pass == 0) {
      words.insert(words.end(), {job.values, Word::number(job.length), Word::number(tile),
                                 Word::number(job.largest ? -1 : 0)});
      sequence.add(sort_tiles_, ceil_div(runs * tile, slots).value(), tile_threads, slots * entry_bytes)
          .words = words;
    } else {
      const Runs from = passes[pass - 1];
      words.insert(words.end(),
                   {buffers[(pass - 1) % 2], Word::number(from.width), Word::number(from.per_row)});
      sequence.add(merge_runs_, ceil_div(runs * 2 * from.width, merge_threads).value(), merge_threads).words =
          words;
    }
  }
}

}  // namespace ferrule::cuda
