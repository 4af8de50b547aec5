// From a region's instructions to operations on tiles, and from those to passes over the row.

#include "base/byte_types.hpp"
#include "base/convert.hpp"
#include "base/error.hpp"
#include "region/region_builder.hpp"
#include "sym/polynomial.hpp"
#include "target/cpu/simd/kernels.hpp"
#include "target/cpu/tiles/program.hpp"
#include "target/cpu/tiles/tiling.hpp"

namespace ferrule::cpu {
namespace {

/// An f32 sum of more steps than this is kept in f64.
constexpr int64_t longest_f32_sum = 128;

Elements typed(DType dtype) { return {dtype, nullptr}; }

Fn combining_function(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Max: return Fn::Max;
    case ReduceKind::Min: return Fn::Min;
    case ReduceKind::Prod: return Fn::Mul;
    default: return Fn::Add;
  }
}

std::vector<int> operands_of(const Operation& op) {
  std::vector<int> values = op.args;
  for (const Offset::Part& part : op.offset.parts) values.push_back(part.value);
  for (const Offset& guard : op.guards) {
    for (const Offset::Part& part : guard.parts) values.push_back(part.value);
  }
  return values;
}

/// Whether the region only moves, orders and widens its 8-bit integers, which the f32 kernels do exactly.
bool can_hold_bytes_as_floats(const Region& region) {
  return std::ranges::all_of(region.body, [&](const Instruction& in) {
    const auto is_byte = [&](int arg) { return is_byte_integer(region.body[arg].dtype); };
    if (in.code == Code::Bitcast) return !is_byte_integer(in.dtype) && !is_byte(in.args[0]);
    if (std::ranges::none_of(in.args, is_byte)) return true;
    switch (in.code) {
      case Code::Apply: return in.fn == Fn::Min || in.fn == Fn::Max || in.fn == Fn::Where;
      case Code::Reduce: return in.reduction == ReduceKind::Min || in.reduction == ReduceKind::Max;
      case Code::Convert: return is_float(in.dtype) || in.dtype == DType::I32 || in.dtype == DType::I64;
      default: return in.code == Code::Store;
    }
  });
}

class Lowering {
 public:
  Lowering(const Region& region, const Host& host)
      : region_(region),
        simd_(host.simd),
        holds_bytes_as_floats_(can_hold_bytes_as_floats(region)),
        tiling_(choose_tiling(region, host)),
        lowered_(region.body.size(), -1) {}

  TileProgram finish() && {
    program_.extent = tiling_.tiled.extent().value();
    program_.step = tiling_.step;
    program_.line = tiling_.inner.extent().value();
    program_.cycles = tiling_.cycles;
    if (tiling_.tiled == 0) program_.tile_counter = add_value({.held = DType::I64});
    program_.outer = add_loops(tiling_.outer, false);
    program_.row = add_loops(region_.row, true);
    program_.outer_steps = steps_of(program_.outer);
    program_.row_steps = steps_of(program_.row);
    for (int at = 0; at < std::ssize(region_.body); ++at) {
      if (region_.body[at].code == Code::Lookup) add_lookup(region_.body[at]);
      if (region_.body[at].code == Code::Store) add_store(region_.body[at]);
    }
    schedule();
    plan_scouting();
    allocate();
    return std::move(program_);
  }

 private:
  /// What is known of a value, or of the operation that computes it.
  struct Facts {
    DType held = DType::F32;
    /// Whether it may differ between lanes, and between points of the row.
    bool in_lanes = false, in_row = false;
    /// The first pass that can know it.
    size_t pass = 0;
    /// Its position in `steps_`; none for a counter or a literal.
    int producer = -1;
  };
  struct Step {
    Operation op;
    Facts facts;
    /// Whether it is run for its effect.
    bool is_root = false;
  };

  static int64_t steps_of(const std::vector<Loop>& loops) {
    int64_t steps = 1;
    for (const Loop& loop : loops) steps *= loop.extent;
    return steps;
  }

  DType held_as(DType dtype) const {
    return holds_bytes_as_floats_ && is_byte_integer(dtype) ? DType::F32 : cpu::held_as(dtype);
  }

  int add_value(const Facts& facts) {
    facts_.push_back(facts);
    program_.registers.emplace_back();
    return static_cast<int>(facts_.size()) - 1;
  }

  std::vector<Loop> add_loops(const Dims& variables, bool in_row) {
    std::vector<Loop> loops;
    for (const Dim variable : variables) {
      const int counter = add_value({.held = DType::I64, .in_row = in_row});
      if (variable == tiling_.tiled) {
        program_.tile_counter = counter;
        loops.push_back({counter, divide_up(program_.extent, program_.step)});
      } else {
        indices_.emplace_back(variable, counter);
        loops.push_back({counter, variable.extent().value()});
      }
    }
    return loops;
  }

  Facts facts_of(const Operation& op) const {
    Facts facts{.held = op.held.dtype(), .producer = static_cast<int>(steps_.size())};
    facts.in_lanes = op.offset.stride != 0 || std::ranges::any_of(op.guards, &Offset::stride);

    for (const int value : operands_of(op)) {
      facts.in_lanes |= facts_[value].in_lanes;
      facts.in_row |= facts_[value].in_row;
      facts.pass = std::max(facts.pass, facts_[value].pass);
    }
    return facts;
  }

  int emit(Operation op, DType held) {
    op.held = typed(held);
    if (!op.args.empty()) op.operand = typed(facts_[op.args[0]].held);
    const Facts facts = facts_of(op);
    op.result = add_value(facts);
    const bool is_root = op.action == Action::Store || op.action == Action::Lookup;
    steps_.push_back({std::move(op), facts, is_root});
    return steps_.back().op.result;
  }

  int literal(DType given, const void* value, DType dtype) {
    alignas(8) std::array<std::byte, 8> rounded{}, held{};
    convert(given, value, dtype, rounded.data(), 1);
    convert(dtype, rounded.data(), held_as(dtype), held.data(), 1);
    const int result = add_value({.held = held_as(dtype)});
    program_.registers[result].literal = held;
    return result;
  }

  int bitcast(int x, DType from, DType to) {
    return emit({.action = Action::Convert, .args = {x}, .stored = typed(from), .reread = typed(to)},
                held_as(to));
  }

  int cast(int x, DType to) { return facts_[x].held == to ? x : bitcast(x, to, to); }

  /// Integers are computed in 64 bits, and a narrower one then drops the rest.
  int wrapped(int x, DType dtype) { return is_integer(held_as(dtype)) ? cast(x, dtype) : x; }

  int apply(Fn fn, const std::vector<int>& args, DType held) {
    const MapKernel kernel = map_kernel(simd_, fn, facts_[args.back()].held);
    return emit({.action = fn == Fn::Where ? Action::Select : Action::Map, .args = args, .map = kernel},
                held);
  }

  // Indices.

  Offset offset_of(Dim dim) {
    Offset offset;
    for (const Term& term : terms_of(dim)) {
      Dim monomial = 1;
      for (const Atom* factor : term.factors) monomial *= to_dim(factor);
      if (monomial == 1) {
        offset.constant = term.coefficient;
      } else if (monomial == tiling_.tiled) {
        offset.stride = term.coefficient;
        offset.parts.push_back({program_.tile_counter, term.coefficient * program_.step});
      } else if (monomial != tiling_.inner) {
        offset.parts.push_back({index_value(monomial), term.coefficient});
      }
    }
    if (tiling_.inner != 0 && depends_on(dim, tiling_.inner)) {
      if (offset.stride != program_.line) offset.line_stride = offset.stride;
      offset.stride = 1;
    }
    return offset;
  }

  int index_value(Dim dim) {
    for (const auto& [known, value] : indices_) {
      if (known == dim) return value;
    }
    const int value = compute_index(dim);
    indices_.emplace_back(dim, value);
    return value;
  }

  int compute_index(Dim dim) {
    if (const std::optional<int64_t> value = dim.constant()) return literal(DType::I64, &*value, DType::I64);
    const Terms terms = terms_of(dim);
    if (terms.size() > 1 || terms[0].coefficient != 1 || dim == tiling_.tiled) {
      return emit({.action = Action::Index, .offset = offset_of(dim)}, DType::I64);
    }
    const std::vector<const Atom*>& factors = terms[0].factors;
    if (factors.size() > 1) {
      int product = index_value(to_dim(factors[0]));
      for (size_t i = 1; i < factors.size(); ++i) {
        product = apply(Fn::Mul, {product, index_value(to_dim(factors[i]))}, DType::I64);
      }
      return product;
    }
    const Atom& atom = *factors[0];
    FERRULE_ASSERT(!atom.is_variable());
    const std::vector<int> args = {index_value(atom.a), index_value(atom.b)};
    if (atom.kind != Atom::Kind::Division) {
      return apply(atom.kind == Atom::Kind::Min ? Fn::Min : Fn::Max, args, DType::I64);
    }
    return emit({.action = Action::Map, .args = args, .map = floor_division_kernel()}, DType::I64);
  }

  int inside(const Dims& guards) {
    for (const auto& [known, value] : conditions_) {
      if (known == guards) return value;
    }
    Operation op{.action = Action::Inside};
    for (const Dim guard : guards) op.guards.push_back(offset_of(guard));
    conditions_.emplace_back(guards, emit(std::move(op), DType::F32));
    return conditions_.back().second;
  }

  Operation guarded(Operation op, const Dims& guards) {
    if (!guards.empty()) op.args.push_back(inside(guards));
    return op;
  }

  // Instructions. Each is lowered when first needed, so one that a Store absorbs leaves nothing behind.

  int value_of(int at) {
    if (lowered_[at] < 0) lowered_[at] = compute(region_.body[at]);
    return lowered_[at];
  }

  int compute(const Instruction& in) {
    std::vector<int> args;
    args.reserve(in.args.size());
    for (const int arg : in.args) args.push_back(value_of(arg));
    switch (in.code) {
      case Code::Literal:
        return is_float(in.dtype) ? literal(DType::F64, &in.real, in.dtype)
                                  : literal(DType::I64, &in.integer, in.dtype);
      case Code::Index: return index_value(in.index);
      case Code::Inside: return inside(in.guards);
      case Code::Load: {
        Operation load{.action = Action::Load, .stored = typed(in.dtype), .slot = in.slot};
        load.offset = offset_of(in.index);
        return emit(guarded(std::move(load), in.guards), held_as(in.dtype));
      }
      case Code::Apply: {
        const int result = apply(in.fn, args, held_as(in.dtype));
        return in.fn == Fn::Where ? result : wrapped(result, in.dtype);
      }
      case Code::Convert: return cast(args[0], in.dtype);
      case Code::Bitcast: return bitcast(args[0], region_.body[in.args[0]].dtype, in.dtype);
      case Code::Reduce: return wrapped(reduce(in.reduction, args[0], in.dtype), in.dtype);
      default: FERRULE_UNREACHABLE();
    }
  }

  int fold(ReduceKind kind, int x) {
    const DType held = facts_[x].held;
    const int result =
        emit({.action = Action::Fold, .args = {x}, .fold = fold_kernel(simd_, kind, held)}, held);
    facts_[result].in_lanes = false;
    facts_[result].in_row = steps_.back().facts.in_row = true;
    return result;
  }

  int reduce(ReduceKind kind, int x, DType dtype) {
    if (tiling_.along_row) x = fold(kind, x);
    if (program_.row_steps == 1) return x;
    const DType held = held_as(dtype);
    if (held == DType::F32 && kind == ReduceKind::Sum && program_.row_steps > longest_f32_sum) {
      return cast(accumulate(simd_.add_to_f64, identity_of(kind, DType::F64), x), held);
    }
    return accumulate(map_kernel(simd_, combining_function(kind), held), identity_of(kind, dtype), x);
  }

  /// The total starts as the identity before the pass, and each step of the pass updates it in place.
  int accumulate(MapKernel combine, const Tensor& identity, int x) {
    const DType dtype = identity.dtype();
    const int total =
        emit({.action = Action::Alias, .args = {literal(dtype, identity.data(), dtype)}}, held_as(dtype));
    steps_.push_back({.op = {.action = Action::Map, .result = total, .args = {total, x}, .map = combine},
                      .facts = {.in_row = true, .pass = facts_[x].pass},
                      .is_root = true});
    facts_[total].in_lanes = facts_[x].in_lanes;
    facts_[total].pass = facts_[x].pass + 1;
    return total;
  }

  void add_lookup(const Instruction& in) {
    // A variable of extent 1 is the constant 0, yet its index can still be out of range.
    const int64_t extent = in.index.is_index() ? in.index.extent().value() : 1;
    const Operation lookup{.action = Action::Lookup, .args = {value_of(in.args[0])}, .extent = extent};
    const int value = emit(guarded(lookup, in.guards), DType::I64);
    if (in.index.is_index()) indices_.emplace_back(in.index, value);
  }

  void add_store(const Instruction& in) {
    // Storing converts anyway.
    const Instruction& source = region_.body[in.args[0]];
    const int x = value_of(source.code == Code::Convert ? source.args[0] : in.args[0]);
    const Offset offset = offset_of(in.index);
    const int store = emit({.action = Action::Store,
                            .args = {x},
                            .stored = typed(source.dtype),
                            .slot = in.slot,
                            .offset = offset},
                           DType::F32);
    facts_[store].in_lanes = false;

    if (facts_[x].producer < 0 || facts_[x].held != source.dtype || offset.stride != 1 || offset.line_stride)
      return;
    Operation& producer = steps_[facts_[x].producer].op;
    const auto is_counter = [&](const Offset::Part& part) { return facts_[part.value].producer < 0; };
    if (producer.action == Action::Map && !producer.in_place && facts_[x].in_row == facts_[store].in_row &&
        std::ranges::all_of(offset.parts, is_counter)) {
      producer.in_place = true, producer.slot = in.slot, producer.offset = offset;
    }
  }

  // Passes.

  /// The steps that a pass runs at each point of the row: its roots, and all they need that varies there.
  std::vector<Operation> row_operations(size_t pass) const {
    std::vector<bool> needed(facts_.size());
    std::vector<Operation> ops;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      const bool is_due = step->is_root && step->facts.pass == pass;
      const bool is_needed = needed[step->op.result] && facts_[step->op.result].in_row;
      if (!step->facts.in_row || !(is_due || is_needed)) continue;
      for (const int value : operands_of(step->op)) needed[value] = true;
      ops.push_back(step->op);
    }
    return {ops.rbegin(), ops.rend()};
  }

  void schedule() {
    std::vector<Pass>& passes = program_.passes;
    const bool straight = program_.row_steps == 1;
    for (const Step& step : steps_) {
      passes.resize(std::max(passes.size(), step.facts.pass + 1));
      if (straight || !step.facts.in_row) passes[step.facts.pass].once.push_back(step.op);
    }
    for (size_t pass = 0; !straight && pass < passes.size(); ++pass)
      passes[pass].along_row = row_operations(pass);
  }

  void plan_scouting() {
    constexpr int64_t fewest_steps = 64;
    const auto looks_up_a_row = [](const Step& step) {
      return step.op.action == Action::Lookup && !step.facts.in_lanes;
    };
    if (program_.row_steps != 1 || program_.outer_steps < fewest_steps ||
        std::ranges::none_of(steps_, looks_up_a_row))
      return;
    std::vector<bool> needed(facts_.size());
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      Operation op = step->op;
      if (!needed[op.result]) {
        if ((op.action != Action::Load && op.action != Action::Store) || op.offset.stride != 1 ||
            op.offset.line_stride)
          continue;
        op.action = op.action == Action::Load ? Action::PrefetchInput : Action::PrefetchOutput;
        op.args.clear();
      }
      // What the scout computes must have no effect, and need no other pass.
      if (op.in_place || op.action == Action::Alias) return program_.scouting.clear();
      for (const int value : operands_of(op)) needed[value] = true;
      program_.scouting.insert(program_.scouting.begin(), std::move(op));
    }
  }

  void allocate() {
    const int64_t lanes = program_.step * program_.line;
    Scratch scratch;
    program_.values = scratch.reserve(std::ssize(facts_) * int64_t{sizeof(TileValue)});
    program_.offsets = scratch.reserve(byte_size(DType::I64, lanes));
    program_.transit = scratch.reserve(byte_size(DType::I64, lanes));
    for (size_t i = 0; i < facts_.size(); ++i) {
      const int64_t count = facts_[i].in_lanes ? lanes : 1;
      program_.registers[i].position = scratch.reserve(byte_size(facts_[i].held, count));
    }
    program_.scratch_bytes = scratch.bytes() * (program_.scouting.empty() ? 1 : 2);
  }

  const Region& region_;
  const Simd& simd_;
  bool holds_bytes_as_floats_;
  Tiling tiling_;
  TileProgram program_;
  std::vector<Facts> facts_;
  std::vector<Step> steps_;
  /// The values of instructions, of index expressions and of lists of guards.
  std::vector<int> lowered_;
  std::vector<std::pair<Dim, int>> indices_;
  std::vector<std::pair<Dims, int>> conditions_;
};

}  // namespace

TileProgram lower(const Region& region, const Host& host) { return Lowering(region, host).finish(); }

}  // namespace ferrule::cpu
