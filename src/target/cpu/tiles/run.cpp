// The interpreter of tile programs.
#include <atomic>
#include <bit>
#include <cstring>

#include "target/cpu/tiles/program.hpp"

namespace ferrule::cpu {
namespace {

/// An offset in the current tile: `first + stride * lane`, unless it is irregular and `each` lists them.
struct Positions {
  int64_t first, stride;
  int64_t* each = nullptr;

  bool is_uniform() const { return stride == 0 && !each; }
};

template <class T>
T lane_of(Lanes x, int64_t lane) {
  return x.data<T>()[x.uniform() ? 0 : lane];
}

/// One thread's run of a range of the outer loops.
class Interpreter {
 public:
  Interpreter(const TileProgram& program, const Simd& simd, const Arguments& arguments, std::byte* scratch)
      : program_(program),
        simd_(simd),
        arguments_(arguments),
        scratch_(scratch),
        values_(reinterpret_cast<TileValue*>(scratch + program.values)),
        offsets_(reinterpret_cast<int64_t*>(scratch + program.offsets)),
        transit_(scratch + program.transit) {
    for (int i = 0; i < std::ssize(program.registers); ++i) {
      const auto initial = program.registers[i].literal.value_or(std::array<std::byte, 8>());
      std::memcpy(storage(i), initial.data(), initial.size());
      values_[i] = {{storage(i), true}};
    }
  }

  void run(int64_t begin, int64_t end, Interpreter* scout = nullptr) {
    constexpr int64_t lead = 6;
    seek(program_.outer, begin);
    if (scout != nullptr && begin + lead < end) scout->seek(program_.outer, begin + lead);
    for (int64_t task = begin; task < end; ++task, advance(program_.outer)) {
      if (scout != nullptr && task + lead < end)
        scout->execute(program_.scouting), scout->advance(program_.outer);
      for (const Pass& pass : program_.passes) {
        execute(pass.once);
        if (pass.along_row.empty()) continue;
        for (int64_t step = 0; step < program_.row_steps; ++step, advance(program_.row)) {
          execute(pass.along_row);
        }
      }
    }
  }

 private:
  template <class T = std::byte>
  T* storage(int value) const {
    return reinterpret_cast<T*>(scratch_ + program_.registers[value].position);
  }

  void seek(const std::vector<Loop>& loops, int64_t step) {
    for (auto loop = loops.rbegin(); step != 0; step /= loop->extent, ++loop) {
      *storage<int64_t>(loop->counter) = step % loop->extent;
    }
  }

  /// After the last step the counters are back at 0.
  void advance(const std::vector<Loop>& loops) {
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      int64_t& counter = *storage<int64_t>(loop->counter);
      if (++counter < loop->extent) return;
      counter = 0;
    }
  }

  void execute(const std::vector<Operation>& ops) {
    const int64_t first_line = *storage<int64_t>(program_.tile_counter) * program_.step;
    lines_ = std::min(program_.step, program_.extent - first_line);
    count_ = lines_ * program_.line;
    for (const Operation& op : ops) values_[op.result].lanes = evaluate(op);
  }

  Lanes evaluate(const Operation& op) {
    switch (op.action) {
      case Action::Index: return index(op);
      case Action::Inside: return inside(op);
      case Action::Load: return load(op);
      case Action::Map: return map(op);
      case Action::Select:
        return arg(op, 0).uniform() ? arg(op, lane_of<float>(arg(op, 0), 0) != 0 ? 1 : 2) : map(op);
      case Action::Fold: op.fold(arg(op, 0), storage(op.result), count_); return own(op, true);
      case Action::Convert: return cast(op);
      case Action::Lookup: return lookup(op);
      case Action::Alias: return arg(op, 0);
      case Action::Store: store(op); break;
      case Action::PrefetchInput: prefetch(op, arguments_.inputs[op.slot]); break;
      case Action::PrefetchOutput: prefetch(op, arguments_.outputs[op.slot]); break;
    }
    return {};
  }

  Lanes arg(const Operation& op, size_t i) const { return values_[op.args[i]].lanes; }
  Lanes own(const Operation& op, bool uniform) const { return {storage(op.result), uniform}; }
  int64_t size(bool uniform) const { return uniform ? 1 : count_; }

  static Lanes truth(bool value) {
    // Wide enough to be a zero of any type.
    alignas(8) static constexpr float no[2] = {0, 0}, yes[1] = {1};
    return {value ? yes : no, true};
  }
  Lanes condition(const Operation& op, size_t i) const {
    return i < op.args.size() ? arg(op, i) : truth(true);
  }

  // Indices.

  Positions positions(const Offset& offset) const {
    Positions at{offset.constant, offset.stride};
    bool regular = true;
    for (const auto [value, coefficient] : offset.parts) {
      regular &= values_[value].lanes.uniform();
      if (values_[value].lanes.uniform()) at.first += coefficient * lane_of<int64_t>(values_[value].lanes, 0);
    }
    if (!regular) at.each = irregular(offset, at);
    return at;
  }

  int64_t* listed(const Positions& at) const {
    for (int64_t i = 0, count = count_; !at.each && i < count; ++i) offsets_[i] = at.first + at.stride * i;
    return offsets_;
  }

  int64_t* irregular(const Offset& offset, const Positions& regular_part) const {
    int64_t* each = listed(regular_part);
    for (const auto [value, coefficient] : offset.parts) {
      if (values_[value].lanes.uniform()) continue;
      const auto* x = values_[value].lanes.data<int64_t>();
      for (int64_t i = 0, count = count_; i < count; ++i) each[i] += coefficient * x[i];
    }
    return each;
  }

  Lanes index(const Operation& op) {
    const Positions at = positions(op.offset);
    std::copy_n(at.is_uniform() ? &at.first : listed(at), size(at.is_uniform()), storage<int64_t>(op.result));
    return own(op, at.is_uniform());
  }

  /// A linear guard narrows a range of lanes; only an irregular one is tested lane by lane.
  Lanes inside(const Operation& op) {
    auto* mask = storage<float>(op.result);
    int64_t from = 0, to = count_;
    bool regular = true;
    for (const Offset& guard : op.guards) {
      const auto [first, stride, each] = positions(guard);
      if (each) {
        for (int64_t i = 0; i < count_; ++i) mask[i] = each[i] >= 0 && (regular || mask[i] != 0) ? 1 : 0;
        regular = false;
      } else if (first < 0) {
        from = stride > 0 ? std::max(from, divide_up(-first, stride)) : count_;
      } else if (stride < 0) {
        to = std::min(to, first / -stride + 1);
      }
      if (from >= to) return truth(false);
    }
    if (regular && to - from == count_) return truth(true);
    std::fill(mask, mask + from, 0);
    std::fill(mask + to, mask + count_, 0);
    if (regular) std::fill(mask + from, mask + to, 1);
    values_[op.result].true_from = static_cast<int32_t>(from);
    values_[op.result].true_to = static_cast<int32_t>(regular ? to : from);
    return mask;
  }

  Lanes lookup(const Operation& op) {
    const Lanes x = arg(op, 0), matters = condition(op, 1);
    const bool uniform = x.uniform() && matters.uniform();
    for (int64_t i = 0; i < size(uniform); ++i) {
      const auto given = lane_of<int64_t>(x, i);
      const int64_t position = given < 0 ? given + op.extent : given;
      const bool valid = position >= 0 && position < op.extent;
      if (!valid && lane_of<float>(matters, i) != 0) raise_fault(given, op.extent);
      storage<int64_t>(op.result)[i] = valid ? position : 0;
    }
    return own(op, uniform);
  }

  void raise_fault(int64_t index, int64_t extent) const {
    Fault& fault = *arguments_.fault;
    if (std::atomic_ref(fault.raised).exchange(1) == 0) fault.index = index, fault.extent = extent;
  }

  // Arithmetic.

  Lanes map(const Operation& op) {
    const size_t last = op.args.size() - 1;
    const Lanes a = arg(op, 0), b = arg(op, std::min<size_t>(1, last)), c = arg(op, last);
    const bool uniform = a.uniform() && b.uniform() && c.uniform();
    void* out = op.in_place ? (op.held.at(arguments_.outputs[op.slot]) + positions(op.offset).first).data()
                            : storage(op.result);
    op.map(a, b, c, out, size(uniform));
    return {out, uniform};
  }

  Lanes cast(const Operation& op) {
    const Lanes x = arg(op, 0);
    const Elements result = op.held.at(storage(op.result));
    const Elements rounded = op.stored.at(op.reread.dtype() == op.held.dtype() ? result.data() : transit_);
    copy_elements(simd_, op.operand.at(x.data()), rounded, size(x.uniform()));
    if (rounded.data() == transit_) copy_elements(simd_, op.reread.at(transit_), result, size(x.uniform()));
    return own(op, x.uniform());
  }

  // Memory.

  void prefetch(const Operation& op, const void* buffer) const {
    constexpr int64_t line_bytes = 64, most_bytes = 512;
    const uintptr_t first = std::bit_cast<uintptr_t>(buffer) + positions(op.offset).first * op.stored.width();
    for (int64_t at = 0; at <= std::min(count_ * op.stored.width(), most_bytes); at += line_bytes)
      __builtin_prefetch(std::bit_cast<const void*>(first + at));
  }

  Lanes load(const Operation& op) {
    const Lanes valid = condition(op, 0);
    if (valid.uniform() && lane_of<float>(valid, 0) == 0) return truth(false);
    const Positions at = positions(op.offset);
    const Elements input = op.stored.at(arguments_.inputs[op.slot]), result = op.held.at(storage(op.result));
    if (op.offset.line_stride) {
      copy_lines(simd_, input + at.first, *op.offset.line_stride, result, program_.line, lines_,
                 program_.line);
      return own(op, false);
    }
    if (!at.each && valid.uniform()) {
      if (input.dtype() == result.dtype() && (at.stride == 0 || at.stride == 1)) {
        return {(input + at.first).data(), at.stride == 0};
      }
      copy_elements(simd_, input + at.first, at.stride == 0 ? 1 : at.stride, result, 1, size(at.stride == 0));
      return own(op, at.stride == 0);
    }
    if (!at.each && values_[op.args[0]].true_from < values_[op.args[0]].true_to) {
      const auto [mask, from, to] = values_[op.args[0]];
      std::memset(result.data(), 0, count_ * result.width());
      copy_elements(simd_, input + (at.first + at.stride * from), at.stride, result + from, 1, to - from);
      return own(op, false);
    }
    int64_t* each = listed(at);
    for (int64_t i = 0; !valid.uniform() && i < count_; ++i) {
      each[i] = lane_of<float>(valid, i) != 0 ? each[i] : -1;
    }
    gather_elements(input, each, transit_, count_);
    copy_elements(simd_, input.at(transit_), result, count_);
    return own(op, false);
  }

  void store(const Operation& op) {
    const Lanes x = arg(op, 0);
    const Positions at = positions(op.offset);
    const Elements source = op.operand.at(x.data()), output = op.stored.at(arguments_.outputs[op.slot]);
    const int64_t step = x.uniform() ? 0 : 1;
    if (op.offset.line_stride) {
      if (x.uniform()) copy_elements(simd_, source, 0, source.at(transit_), 1, program_.line);
      copy_lines(simd_, x.uniform() ? source.at(transit_) : source, step * program_.line, output + at.first,
                 *op.offset.line_stride, lines_, program_.line);
    } else if (at.each) {
      copy_elements(simd_, source, step, output.at(transit_), 1, count_);
      scatter_elements(transit_, output, at.each, count_);
    } else if (x.uniform() || x.data() != (output + at.first).data()) {
      copy_elements(simd_, source, step, output + at.first, at.stride, size(at.stride == 0));
    }
  }

  const TileProgram& program_;
  const Simd& simd_;
  const Arguments& arguments_;
  std::byte* scratch_;
  TileValue* values_;
  int64_t* offsets_;
  std::byte* transit_;
  /// The current tile.
  int64_t lines_ = 0, count_ = 0;
};

}  // namespace

void interpret(const TileProgram& program, int64_t begin, int64_t end, const Simd& simd,
               const Arguments& arguments, std::byte* scratch) {
  if (begin >= end) return;
  Interpreter interpreter(program, simd, arguments, scratch);
  if (program.scouting.empty()) return interpreter.run(begin, end);
  Fault ignored = {};
  const Arguments scouts = {arguments.inputs, arguments.outputs, nullptr, &ignored};
  Interpreter scout(program, simd, scouts, scratch + program.scratch_bytes / 2);
  interpreter.run(begin, end, &scout);
}

}  // namespace ferrule::cpu
