#pragma once

#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// A block of a contraction's result, seen as a matrix whose columns are its last axis.
struct Block {
  int64_t rows, columns, row = 0, column = 0;
};

/// Where a block goes.
struct Place {
  Elements first;
  int64_t stride;
};

/// A prologue or an epilogue as a chain of links, in f32. A kernel does the leading additions and clamps as
/// it finishes its sums, and the rest takes one more pass over the block.
class Epilogue {
 public:
  /// `region` has no symbols. Throws Declined.
  Epilogue(const Region& region, Dim columns, const Simd& simd);
  static Epilogue of(const Problem& contraction, const Simd& simd);
  static bool can_run(const Region& region, Dim columns);
  static std::optional<std::string> refusal(const Problem& contraction);

  Place place_of(const Block& block, const Arguments& arguments) const;

  /// Calls `sum(finish)` for a kernel's last sums, and completes the block in `place`. `so_far` has room for
  /// it, and adds any earlier sums.
  template <class Sum>
  void finish(Finish so_far, const Block& block, std::span<void* const> inputs, Place place,
              const Sum& sum) const {
    Addend addends[1 + most_additions];
    Addend* end = std::ranges::copy(so_far.addends, addends).out;
    for (const Link& link : std::span(links_).first(additions_))
      *end++ = {sources_[link.operands[0]].at(block, inputs).data<float>(), sources_[link.operands[0]].pitch};
    Finish last = {so_far.c, so_far.c_stride, {addends, end}, least_, most_};
    const bool is_whole_chain = in_registers_ == links_.size() && place.first.dtype() == DType::F32;
    if (is_whole_chain) last.c = place.first.data<float>(), last.c_stride = place.stride;
    sum(last);
    if (!is_whole_chain) run({last.c, last.c_stride}, block, inputs, place, in_registers_);
  }

  /// The whole chain, on finished sums.
  void apply(Addend sums, const Block& block, std::span<void* const> inputs, Place place) const {
    run(sums, block, inputs, place, 0);
  }

 private:
  static constexpr size_t most_additions = 3, most_sources = 24;

  /// A RowAccess in numbers, a literal, or a value that the chain holds.
  struct Source {
    ChainOperand::Form form = ChainOperand::Form::Column;
    int slot = -1;
    Elements type = nullptr;
    int64_t offset = 0, pitch = 0, repeats = 1, period = 0;
    float literal = 0;

    bool is_literal() const { return slot < 0; }
    Elements at(const Block& block, std::span<void* const> buffers) const;
    /// How many rows from this one on are evenly spaced.
    int64_t even_rows(int64_t row) const;
  };
  class Compiler;

  static Source source_of(const RowAccess& access);
  void choose_leading_links();
  void run(Addend sums, const Block& block, std::span<void* const> inputs, Place place,
           size_t first_link) const;
  void run_even(Addend sums, const Block& block, std::span<void* const> inputs, Place place,
                size_t first_link) const;

  const Simd& simd_;
  std::vector<Link> links_;
  std::vector<Source> sources_;
  Source output_;
  /// Whether some operand is not f32, or has rows that repeat.
  bool converts_ = false, has_uneven_rows_ = false;
  /// A kernel does the first `in_registers_` links: the additions, then the bounds.
  size_t additions_ = 0, in_registers_ = 0;
  float least_ = Finish().least, most_ = Finish().most;
};

}  // namespace ferrule::cpu
