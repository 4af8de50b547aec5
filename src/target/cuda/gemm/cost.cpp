// Times are in nanoseconds. The constants are fitted to an H100, over some thousands of tilings of common
// layers.
#include "target/cuda/gemm/cost.hpp"

#include <algorithm>
#include <cmath>
#include <initializer_list>

namespace ferrule::cuda::gemm {
namespace {

/// For each column of one instruction, and at the least, which is the time to read its 64 rows.
constexpr double column_ns = 0.294, instruction_ns = 13.4;
/// A warp's own work for a step, and the least that a step takes if four blocks fetch its weights.
constexpr double step_ns = 75, step_of_four_ns = 190;
/// Bytes in a nanosecond: into one multiprocessor, and for each one out of the L2 cache and out of memory.
constexpr double ingest_rate = 179, cache_rate = 68.4, memory_rate = 22.3;
/// From a slot's being freed to its being full again.
constexpr double refill_ns = 681;
/// Activations of about this size stay in the cache from one kernel to the next.
constexpr double cached_bytes = 20.5e6;

/// The longest, and somewhat more where others come close, since they never overlap perfectly.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time * time;
  return std::pow(sum, 0.2);
}

class Model {
 public:
  Model(const Layout& layout, const Sizes& sizes, const Work& work, const GpuProperties& gpu)
      : layout_(layout),
        shape_(layout.tiling.shape),
        p_(layout.params),
        sizes_(sizes),
        work_(work),
        gpu_(gpu) {
    turns_ = std::ceil(all_tiles() / usable_multiprocessors(layout.tiling.cluster(), gpu));
    residents_ = std::min(turns_, shape_.is_light ? 2.0 : 1.0);
  }

  double total() const {
    const double sum = summing(), finish = finishing();
    const bool hides_finish = shape_.teams == 2 || residents_ > 1;
    const double period =
        hides_finish ? overlapped({sum, (sum + finish) / 2}) + 0.314 * finish : sum + finish;
    // The blocks of a split sum do not stay, so each wave starts anew.
    const double restarts = layout_.tiling.splits > 1 ? (std::ceil(turns_ / residents_) - 1) * 913 : 0;
    return starting() + overlapped({(turns_ - 1) * period + sum + finish + restarts, in_memory()});
  }

 private:
  double all_tiles() const { return 1.0 * p_.tiles * layout_.tiling.cluster(); }
  double moved_bytes() const {
    return static_cast<double>(byte_size(work_.epilogue.store.dtype) + work_.epilogue.loaded_bytes());
  }

  double starting() const {
    const bool starts_beside = all_tiles() <= gpu_.multiprocessors * (shape_.is_light ? 1 : 0.5);
    return 1290 + (starts_beside ? 0 : 111) + 294 * (layout_.tiling.sharers - 1) +
           2.4 * p_.a_copy_bytes / ingest_rate;
  }

  /// A warp's work on its rows before each step.
  double preparing() const {
    if (!work_.prologue) return 0;
    const double word = static_cast<double>(sizes_.lanes()) / 4;
    if (!shape_.is_separable) return 14.0 * shape_.strips * work_.prologue->cost * word;
    const double instructions =
        16 * word * (shape_.shifts_y * (shape_.shifts_x + 2) + work_.prologue->cost + 3);
    // Warps of the same number in each group share a scheduler.
    return 100 + instructions * 0.75 * std::max(shape_.groups * residents_, 1.5);
  }

  double summing() const {
    const double steps = layout_.steps(), copies = layout_.copies();
    const double fill = 1 - (128.0 - shape_.last_chunk_bytes) / 128 / p_.chunks.value;
    const double multiplying =
        steps * fill * shape_.rows() / 16 * std::max(column_ns * shape_.columns, instruction_ns);
    const double a_bytes = copies * p_.a_copy_bytes * (p_.is_image ? 1.16 : 1);
    const double b_bytes = steps * shape_.columns * 128 / (p_.keeps_b ? layout_.rounds() : 1);
    const double from_cache = (a_bytes * fill + b_bytes / layout_.tiling.sharers) * all_tiles() / turns_;
    const double laps = std::max(copies / p_.a_slots.value, p_.keeps_b ? 0 : steps / p_.b_slots.value);
    // The copy engine is slow on a row that ends early, and slower if that is within a sector.
    const int64_t tail = byte_size(sizes_.dtype, sizes_.channels * sizes_.groups) % 128;
    const double short_rows =
        tail == 0 ? 0 : copies / p_.chunks.value * layout_.a.rows * (tail % 32 == 0 ? 2.2 : 6.5);
    // Filtering, multiplying and copying all pass through shared memory, 128 bytes in a cycle.
    const double filtered = shape_.rows() / 16.0 * (shape_.shifts_y * (16 + 2 * shape_.shifts_x) + 16);
    const double in_shared =
        steps * (filtered + shape_.rows() / 64.0 * (64 + shape_.columns)) + (a_bytes + b_bytes) / 128;
    return overlapped(
        {multiplying, short_rows, shape_.is_separable ? 0.76 * in_shared : 0,
         steps * ((layout_.tiling.sharers > 2 ? step_of_four_ns : step_ns) + preparing()) / residents_,
         (a_bytes + b_bytes) / ingest_rate, from_cache / (cache_rate * gpu_.multiprocessors),
         laps * refill_ns / residents_});
  }

  double finishing() const {
    const Fused& epilogue = work_.epilogue;
    const double elements = 1.0 * shape_.rows() * shape_.columns / shape_.parts,
                 own = elements / layout_.tiling.splits;
    const double each = 0.0021 + 0.00042 * epilogue.cost + 0.0125 * moved_bytes() +
                        (epilogue.store.lanes == Access::Lanes::Aligned ? 0 : 0.1);
    const double fetches = std::ceil(
        shape_.columns / static_cast<double>(4 * sizes_.lanes() * shape_.parts * units_ahead(work_, shape_)));
    const double next = shape_.next_columns == 0 ? 0 : 300 + shape_.rows() * shape_.next_columns * 0.05;
    return 207 + next + own * each + (epilogue.loaded_bytes() > 0 ? (fetches - 1) * 252 : 0) +
           (elements - own) * 0.229;
  }

  double in_memory() const {
    const int64_t channels =
        sizes_.weights.channels_of_tap != 0 ? sizes_.weights.channels_of_tap : sizes_.channels;
    const auto input = static_cast<double>(
        byte_size(sizes_.dtype, sizes_.images * sizes_.y.size * sizes_.x.size * channels * sizes_.groups));
    const double activations =
        input + static_cast<double>(sizes_.rows() * p_.columns) * moved_bytes() +
        static_cast<double>(byte_size(sizes_.dtype, sizes_.rows() * sizes_.next_columns));
    const double weights = 128.0 * layout_.steps() * layout_.tiling.splits * p_.packed_columns;
    return (activations / (1 + std::pow(cached_bytes / activations, 4)) + weights) /
           (memory_rate * gpu_.multiprocessors);
  }

  const Layout& layout_;
  const device::GemmShape& shape_;
  const device::GemmParams& p_;
  const Sizes& sizes_;
  const Work& work_;
  const GpuProperties& gpu_;
  /// The tiles of the busiest multiprocessor, and how many blocks it runs at once.
  double turns_, residents_;
};

}  // namespace

double estimate_ms(const Layout& layout, const Sizes& sizes, const Work& work, const GpuProperties& gpu) {
  return Model(layout, sizes, work, gpu).total() * 1e-6;
}

}  // namespace ferrule::cuda::gemm
