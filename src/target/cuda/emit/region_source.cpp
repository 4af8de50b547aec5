// A kernel alternates between work that is done once for a row and loops over the row, one loop for each
// round of reductions. Short rows keep their values in registers between loops; long ones compute them again.
#include "target/cuda/emit/region_source.hpp"

#include <algorithm>

#include "region/indexing.hpp"
#include "region/region_builder.hpp"
#include "target/cuda/emit/source.hpp"

namespace ferrule::cuda {
namespace {

class Emitter {
 public:
  Emitter(const Schedule& schedule, bool is_64_bit)
      : schedule_(schedule), region_(schedule.region), body_(region_.body), is_64_bit_(is_64_bit) {
    Region with_lane = region_;
    (schedule.along_row ? with_lane.row : with_lane.outer).push_back(schedule.lane);
    is_vector_ = with_lane.varies_with(variables_among({schedule.lane}));
    in_row_ = with_lane.varies_with(variables_among(with_lane.row));
    for (int at = 0; at < size(); ++at) {
      int round = 0;
      for (const int earlier : region_.dependencies(at)) round = std::max(round, rounds_[earlier]);
      rounds_.push_back(round + static_cast<int>(body_[at].code == Code::Reduce));
    }
    held_.resize(size());
  }

  RegionSource emit() && {
    emit_prologue();
    if (!schedule_.staged.empty()) emit_staging();
    for (int round = 0; round <= std::ranges::max(rounds_); ++round) {
      for (int at = 0; at < size(); ++at) {
        if (rounds_[at] != round || in_row_[at] || body_[at].code == Code::Reduce) continue;
        if (starts_guarded_gather(at)) {
          emit_guarded_gather(at);
          at += 2;
        } else {
          emit_instruction(at);
        }
      }
      emit_row_loop(round);
    }

    out_.line("wave.finish();");

    std::string fields;
    RegionSource result = {
        .inputs = declare_pointers(Code::Load, fields),
        .outputs = declare_pointers(Code::Store, fields),
        .sizes = sizes_,
        .blocks = ceil_div(region_.outer_size(), schedule_.teams_per_block()) * schedule_.cluster,
        .threads = schedule_.threads,
        .shared_bytes =
            schedule_.staged.empty() ? shared_bytes_ : staged_start(std::ssize(schedule_.staged))};
    fields += "Fault* fault; i64 overlap; ";
    for (size_t i = 0; i < sizes_.size(); ++i) fields += format("i64 size{}; ", i);
    result.source = assemble({.family = region_.row.empty() ? "pointwise" : "reduction",
                              .header = "region.cuh",
                              .parameter = "{ " + fields + "}",
                              .threads = schedule_.threads,
                              .min_blocks = schedule_.staged.empty() ? 1 : 3,
                              .body = out_.text()});
    return result;
  }

 private:
  int size() const { return static_cast<int>(body_.size()); }
  int lanes() const { return schedule_.lanes(); }

  /// Adds a pointer for each slot that such instructions access, and returns the slots.
  std::vector<int> declare_pointers(Code code, std::string& fields) const {
    std::vector<int> slots;
    for (const Instruction& access : body_) {
      if (access.code != code || std::ranges::count(slots, access.slot) > 0) continue;
      slots.push_back(access.slot);
      fields += code == Code::Load ? format("const {}* in{}; ", name_of(access.dtype), access.slot)
                                   : format("{}* out{}; ", name_of(access.dtype), access.slot);
    }
    return slots;
  }

  // Names and expressions.

  std::string type_text(DType dtype, bool is_vector) const {
    return is_vector ? format("Vec<{}, {}>", name_of(dtype), lanes()) : std::string(name_of(dtype));
  }

  std::string value(int at) const { return format("v{}{}", at, held_[at] ? "[step]" : ""); }
  std::string lane_of(int at) const { return value(at) + (is_vector_[at] ? "[lane]" : ""); }
  std::string as_vector(int at) const {
    return is_vector_[at] ? value(at) : format("splat<{}>({})", lanes(), value(at));
  }

  /// What depends on symbols alone is worked out by the host.
  std::string size_argument(Dim dim) {
    if (std::ranges::count(sizes_, dim) == 0) sizes_.push_back(dim);
    return format("Index(p.size{})", std::ranges::find(sizes_, dim) - sizes_.begin());
  }

  std::string variable_text(Dim variable) {
    if (variable.is_symbol()) return size_argument(variable);
    if (variable == schedule_.lane) return "lane";
    for (int at = 0; at < size(); ++at) {
      if (body_[at].code == Code::Lookup && body_[at].index == variable) return lane_of(at);
    }
    return variable.index_id() == position_id ? "position" : format("at{}", variable.index_id());
  }

  std::string text(Dim dim) {
    const auto division = [&](Dim a, Dim b) {
      if (std::ranges::none_of(variables_of(a), &Dim::is_index)) return size_argument(floor_div(a, b));
      return format("I::{}({}, {})", known_le(0, a) && known_lt(0, b) ? "quotient" : "floor_div", text(a),
                    text(b));
    };
    return render(dim, {[&](Dim variable) { return variable_text(variable); }, division});
  }

  std::string condition(const Dims& guards) {
    return guards.empty() ? "true" : join(guards, " && ", [&](Dim guard) { return text(guard) + " >= 0"; });
  }

  /// Where an access starts, if its lanes are one aligned vector under one condition.
  std::optional<Dim> vector_start(int at) const {
    const Instruction& access = body_[at];
    const Dim start = access.index - schedule_.lane;
    const auto differs_by_lane = [&](Dim dim) { return depends_on(dim, schedule_.lane); };
    const auto looks_up_by_lane = [&](int earlier) {
      return body_[earlier].code == Code::Lookup && is_vector_[earlier];
    };
    const bool whole = known_multiple(start, lanes()) && !differs_by_lane(start) &&
                       std::ranges::none_of(access.guards, differs_by_lane) &&
                       std::ranges::none_of(region_.dependencies(at), looks_up_by_lane);
    return whole ? std::optional(start) : std::nullopt;
  }

  std::string by_lanes(int at, const std::string& scalar) const {
    return is_vector_[at] ? format("each_lane<{}>([&](int lane) {{ return {}; }})", lanes(), scalar) : scalar;
  }

  /// The staged loads come after a word for each thread's share of a reduction.
  int staged_start(int64_t number) const {
    return static_cast<int>(schedule_.threads * (8 + 16 * number * schedule_.steps().value()));
  }

  std::string staged_address(int at) const {
    const auto number = std::ranges::find(schedule_.staged, at) - schedule_.staged.begin();
    return format("Row::staged<{}>({}, position)", name_of(body_[at].dtype), staged_start(number));
  }

  std::string load_text(int at) {
    const Instruction& load = body_[at];
    if (std::ranges::count(schedule_.staged, at) > 0)
      return format("load<{}>({})", lanes(), staged_address(at));
    if (const auto start = is_vector_[at] ? vector_start(at) : std::nullopt) {
      const std::string address = format("p.in{} + ({})", load.slot, text(*start));
      return load.guards.empty()
                 ? format("load<{}>({})", lanes(), address)
                 : format("load_or_zeros<{}>({}, {})", lanes(), condition(load.guards), address);
    }
    const std::string element = format("p.in{}[{}]", load.slot, text(load.index));
    return by_lanes(at, load.guards.empty()
                            ? element
                            : format("{} ? {} : {}()", condition(load.guards), element, name_of(load.dtype)));
  }

  std::string expression(int at) {
    const Instruction& instruction = body_[at];
    const auto by_lane = [&](const std::string& scalar) { return by_lanes(at, scalar); };
    const auto operand = [&](int arg) { return is_vector_[at] ? as_vector(arg) : value(arg); };
    switch (instruction.code) {
      case Code::Literal: return literal_text(literal_value(instruction));
      case Code::Index: return by_lane(format("i64({})", text(instruction.index)));
      case Code::Inside: return by_lane(condition(instruction.guards));
      case Code::Apply:
        return format("{}({})", function_name(instruction.fn), join(instruction.args, ", ", operand));
      case Code::Convert: return conversion_text(body_, instruction, [&](int arg) { return value(arg); });
      case Code::Bitcast:
        return by_lane(format("bit_cast<{}>({})", name_of(instruction.dtype), lane_of(instruction.args[0])));
      case Code::Lookup:
        return by_lane(format("I::lookup({}, {}, {}, p.fault)", lane_of(instruction.args[0]),
                              text(instruction.index.extent()), condition(instruction.guards)));
      case Code::Load: return load_text(at);
      default: FERRULE_UNREACHABLE();
    }
  }

  // Statements.

  /// Declares `space`'s variables from the one called `position`.
  void emit_variables(const Dims& space) {
    const Dims extents = extents_of(space);
    const Dims point = unflatten(Dim::index(position_id, product(extents)), extents);
    for (size_t i = 0; i < space.size(); ++i) {
      if (space[i].is_index()) out_.line("const Index {} = {};", text(space[i]), text(point[i]));
    }
  }

  void emit_prologue() {
    const std::string rows = text(region_.outer_size());
    out_.line("using Index = {};", is_64_bit_ ? "i64" : "i32");
    out_.line("using I = Indexing<Index>;");
    out_.line("using Row = Team<{}, {}, {}, {}>;", schedule_.threads, schedule_.team,
              schedule_.along_row ? 1 : schedule_.teams_per_block(), schedule_.cluster);
    out_.line("const Wave wave = {{int(p.overlap)}};");
    out_.line("wave.start();");
    // Teams past the end repeat the last row and store nothing, so that they still come to every barrier.
    out_.line("const Index row = Index(Row::cluster()) * Row::per_block + Row::number();");
    out_.line("const bool active = row < {};", rows);
    out_.line("const Index position = active ? row : {} - 1;", rows);
    emit_variables(region_.outer);
    emit_prefetches();
    out_.line("wave.wait_for_inputs();");
  }

  /// What all rows share, such as a norm's scales, has probably left the cache since the last run. It can
  /// return while the kernel before still runs.
  void emit_prefetches() {
    if (!schedule_.along_row || !schedule_.held_steps || region_.outer.empty() || region_.has(Code::Lookup))
      return;
    const std::vector<bool> by_row = region_.varies_with(region_.outer);
    for (int at = 0; at < size(); ++at) {
      const Instruction& load = body_[at];
      if (load.code != Code::Load || by_row[at] || !load.guards.empty() || !vector_start(at)) continue;
      out_.line("if (row == 0)");
      open_row_loop();
      emit_variables(region_.row);
      out_.line("prefetch_line(p.in{} + ({}));", load.slot, text(vector_start(at).value()));
      out_.close();
    }
  }

  void open_row_loop() {
    out_.open(format("for (Index position = Row::member(); position < {}; position += {})",
                     text(region_.row_size()), schedule_.members()));
  }

  /// Each thread reads only what it has copied, so none waits for another.
  void emit_staging() {
    open_row_loop();
    emit_variables(region_.row);
    for (const int at : schedule_.staged)
      out_.line("copy_async_16({}, p.in{} + ({}), true);", staged_address(at), body_[at].slot,
                text(vector_start(at).value()));
    out_.close();
    out_.line("commit_copies();");
    out_.line("wait_copies<0>();");
  }

  void emit_store(int at) {
    const Instruction& store = body_[at];
    const int arg = store.args[0];
    out_.open(in_row_[at] ? "if (active)" : "if (active && Row::member() == 0)");
    if (const auto start = is_vector_[at] ? vector_start(at) : std::nullopt) {
      out_.line("store(p.out{} + ({}), {});", store.slot, text(*start), as_vector(arg));
    } else {
      if (is_vector_[at]) out_.line("FERRULE_UNROLL for (int lane = 0; lane < {}; ++lane)", lanes());
      out_.line("p.out{}[{}] = {};", store.slot, text(store.index), lane_of(arg));
    }
    out_.close();
  }

  /// Along the row each lane has a partial result of its own.
  bool accumulates_vectors(int at) const { return is_vector_[at] || (schedule_.along_row && lanes() > 1); }

  void emit_instruction(int at) {
    const Instruction& instruction = body_[at];
    if (instruction.code == Code::Store) return emit_store(at);
    if (instruction.code == Code::Reduce) {
      const int arg = instruction.args[0];
      return out_.line("partial{0} = {1}(partial{0}, {2});", at, combiner_name(instruction.reduction),
                       accumulates_vectors(at) ? as_vector(arg) : value(arg));
    }
    out_.line("{}{} = {};", held_[at] ? "" : "const auto ", value(at), expression(at));
  }

  /// Whether this loads an index, which the next instruction looks up and the one after loads through, all
  /// for one part of a concat.
  bool starts_guarded_gather(int at) const {
    if (at + 2 >= size() || body_[at].guards.empty() || !region_.row.empty() || is_vector_[at]) return false;
    const auto is = [&](int next, Code code) {
      return body_[at + next].code == code && body_[at + next].guards == body_[at].guards;
    };
    return is(0, Code::Load) && is(1, Code::Lookup) && body_[at + 1].args[0] == at && !is_vector_[at + 1] &&
           is(2, Code::Load);
  }

  /// Under one branch, so that a thread pays only for its own part.
  void emit_guarded_gather(int first) {
    out_.line("{} v{} = 0;", name_of(body_[first].dtype), first);
    out_.line("Index v{} = 0;", first + 1);
    out_.line("{} v{} = {{}};", type_text(body_[first + 2].dtype, is_vector_[first + 2]), first + 2);
    out_.open(format("if ({})", condition(body_[first].guards)));
    for (int at = first; at <= first + 2; ++at) out_.line("v{} = {};", at, expression(at));
    out_.close();
  }

  /// The row's instructions that this round's loop must run.
  std::vector<int> loop_contents(int round) const {
    std::vector<bool> wanted(size());
    std::vector<int> contents;
    for (int at = size() - 1; at >= 0; --at) {
      const Code code = body_[at].code;
      const bool is_due =
          code == Code::Store || code == Code::Lookup || (code == Code::Load && schedule_.held_steps);
      const bool runs = code == Code::Reduce
                            ? rounds_[at] == round + 1
                            : in_row_[at] && !held_[at] && (wanted[at] || (is_due && rounds_[at] == round));
      if (!runs) continue;
      contents.insert(contents.begin(), at);
      for (const int earlier : region_.dependencies(at)) wanted[earlier] = true;
    }
    return contents;
  }

  void declare_for_loop(int at) {
    const Instruction& instruction = body_[at];
    if (instruction.code == Code::Reduce) {
      const std::string identity = literal_text(identity_of(instruction.reduction, instruction.dtype));
      out_.line("auto partial{} = {};", at,
                accumulates_vectors(at) ? format("splat<{}>({})", lanes(), identity) : identity);
    } else if (schedule_.held_steps && instruction.code != Code::Store) {
      held_[at] = true;
      const DType dtype = instruction.code == Code::Lookup && !is_64_bit_ ? DType::I32 : instruction.dtype;
      out_.line("{} v{}[{}];", type_text(dtype, is_vector_[at]), at, *schedule_.held_steps);
    }
  }

  void finish_reduction(int at) {
    const Instruction& reduce = body_[at];
    out_.line("const auto combine{} = [](auto a, auto b) {{ return {}(a, b); }};", at,
              combiner_name(reduce.reduction));
    const bool folds_lanes = accumulates_vectors(at) && !is_vector_[at];
    out_.line("const auto v{0} = Row::all_reduce({1}, combine{0});", at,
              folds_lanes ? format("across_lanes(partial{0}, combine{0})", at) : format("partial{}", at));
    if (schedule_.cluster > 1 || schedule_.team > (schedule_.along_row ? 32 : 1)) {
      const auto bytes = static_cast<int>(byte_size(reduce.dtype, is_vector_[at] ? lanes() : 1));
      shared_bytes_ = std::max(shared_bytes_, schedule_.threads * bytes);
    }
  }

  void emit_row_loop(int round) {
    const std::vector<int> contents = loop_contents(round);
    if (contents.empty()) return;
    for (const int at : contents) declare_for_loop(at);

    const Dim length = region_.row_size();
    if (schedule_.held_steps) {
      out_.open(format("FERRULE_UNROLL for (int step = 0; step < {}; ++step)", *schedule_.held_steps));
      out_.line("const Index position = step * {} + Row::member();", schedule_.members());
      if (!known_multiple(length, schedule_.members()))
        out_.line("if (position >= {}) continue;", text(length));
    } else {
      open_row_loop();
    }
    emit_variables(region_.row);
    for (const int at : contents) emit_instruction(at);
    out_.close();

    for (const int at : contents) {
      if (body_[at].code == Code::Reduce) finish_reduction(at);
    }
  }

  /// Above the ids of the region's variables.
  static constexpr int position_id = 1 << 21;

  const Schedule& schedule_;
  const Region& region_;
  const std::vector<Instruction>& body_;
  bool is_64_bit_;
  std::vector<bool> is_vector_, in_row_;
  /// In an array with an element for each step of the row's loop.
  std::vector<bool> held_;
  /// How many reductions, one after the other, lead to each instruction.
  std::vector<int> rounds_;
  SourceWriter out_;
  Dims sizes_;
  int shared_bytes_ = 0;
};

}  // namespace

bool needs_64_bits(const Region& region, const Bindings& bindings) {
  // With room to spare, for the threads past the end and for sums in any order.
  const auto is_small = [&](Dim part) {
    const auto [low, high] = part.bounds(bindings);
    return low > -(1 << 30) && high < (1 << 30);
  };
  const auto fits = [&](Dim dim) {
    return is_small(dim) && std::ranges::all_of(variables_of(dim), is_small) &&
           std::ranges::all_of(divisions_of(dim), [&](const auto& division) {
             return is_small(division.first) && is_small(division.second);
           });
  };
  return !fits(region.outer_size()) || !fits(region.row_size()) ||
         std::ranges::any_of(region.body, [&](const Instruction& instruction) {
           return !fits(instruction.index) || !std::ranges::all_of(instruction.guards, fits);
         });
}

RegionSource emit_region(const Schedule& schedule, bool is_64_bit) {
  return Emitter(schedule, is_64_bit).emit();
}

}  // namespace ferrule::cuda
