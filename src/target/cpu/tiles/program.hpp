// A region with known sizes, as a program over tiles.
//
// One variable of the space is cut into tiles (see tiling.hpp), and loops count the others. An operation
// computes a value for all lanes of a tile with one call of a kernel. A value that is the same in every lane
// is one element, and so is all that follows from it. That is found out while running, so a tile that lies
// wholly inside or outside a guard costs no masking.
#pragma once

#include <array>

#include "device/device.hpp"
#include "region/region.hpp"
#include "target/cpu/host.hpp"
#include "target/cpu/simd/copy.hpp"

namespace ferrule::cpu {

/// `constant + stride * lane + sum of coefficient * value`, where a value is a loop's counter, a lookup or a
/// part of the expression that is not linear.
struct Offset {
  struct Part {
    int value;
    int64_t coefficient;
  };
  int64_t constant = 0, stride = 0;
  std::vector<Part> parts = {};
  /// In a tile of several lines that are not simply one after another: the stride from line to line.
  std::optional<int64_t> line_stride = std::nullopt;
};

enum class Action : uint8_t {
  /// The I64 `offset`.
  Index,
  /// Whether no guard is negative.
  Inside,
  /// Element `offset` of input `slot`, where the Inside `args[0]` holds, if there is one.
  Load,
  /// `map(args...)`.
  Map,
  /// A Map that is only one of its operands when the condition is uniform.
  Select,
  /// `fold(args[0])`.
  Fold,
  /// `args[0]` cast to `stored`, and those bits read as `reread`.
  Convert,
  /// `args[0]` as a position below `extent`. Faults where the Inside `args[1]` holds, if there is one.
  Lookup,
  /// `args[0]` itself, without a copy.
  Alias,
  /// Writes `args[0]` to element `offset` of output `slot`.
  Store,
  /// Bring into the cache what a Load or a Store will touch.
  PrefetchInput,
  PrefetchOutput,
};

struct Operation {
  Action action;
  int result = -1;
  std::vector<int> args = {};
  /// The types of `args[0]` and the result as kernels hold them, and of the elements in memory.
  Elements operand = nullptr, held = nullptr, stored = nullptr, reread = nullptr;
  MapKernel map = nullptr;
  FoldKernel fold = nullptr;
  int slot = 0;
  Offset offset = {};
  std::vector<Offset> guards = {};
  int64_t extent = 0;
  /// A Map that writes straight to element `offset` of output `slot`, sparing its Store the copy.
  bool in_place = false;
};

/// Where a value lives: in the scratch memory, or here if it is a literal.
struct Register {
  int64_t position = 0;
  std::optional<std::array<std::byte, 8>> literal = std::nullopt;
};

struct Loop {
  int counter;
  int64_t extent;
};

/// A reduction ends a pass over the row, since what follows needs its result.
struct Pass {
  std::vector<Operation> once, along_row;
};

struct TileProgram {
  std::vector<Register> registers;
  std::vector<Loop> outer, row;
  int64_t outer_steps = 1, row_steps = 1;
  /// One loop counts tiles, each of which is `step` of the `extent` lines of `line` lanes.
  int tile_counter = 0;
  int64_t extent = 1, step = 1, line = 1;
  std::vector<Pass> passes;
  /// For a gather of rows, whose addresses the processor cannot foresee: run some steps ahead, in scratch
  /// memory of their own, which is the second half.
  std::vector<Operation> scouting;
  /// Where the table of values, and a tile each of offsets and of elements in transit, lie in the scratch
  /// memory.
  int64_t values = 0, offsets = 0, transit = 0;
  int64_t scratch_bytes = 0;
  double cycles = 0;
};

/// What a register holds just now. An Inside that is true on just one range of lanes says which.
struct TileValue {
  Lanes lanes;
  int32_t true_from = 0, true_to = 0;
};

/// `region` is simplified and has no symbols.
TileProgram lower(const Region& region, const Host& host);

/// Runs the steps [begin, end) of the outer loops.
void interpret(const TileProgram& program, int64_t begin, int64_t end, const Simd& simd,
               const Arguments& arguments, std::byte* scratch);

}  // namespace ferrule::cpu
