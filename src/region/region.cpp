#include "region/region.hpp"

#include <algorithm>

#include "region/indexing.hpp"

namespace ferrule {
namespace {

bool reads_variable(const Instruction& instruction, Dim variable) {
  const auto reads = [&](Dim dim) { return depends_on(dim, variable); };
  return (instruction.code != Code::Lookup && reads(instruction.index)) ||
         std::ranges::any_of(instruction.guards, reads);
}

std::string describe_work(const Instruction& instruction) {
  const std::string args = join(instruction.args, " ", [](int arg) { return ferrule::format("%{}", arg); });
  const std::string index = to_string(instruction.index);
  switch (instruction.code) {
    case Code::Literal:
      return is_float(instruction.dtype) ? ferrule::format("{}", instruction.real)
                                         : std::to_string(instruction.integer);
    case Code::Index: return "index " + index;
    case Code::Inside: return "inside";
    case Code::Load: return ferrule::format("load in{}[{}]", instruction.slot, index);
    case Code::Result: return instruction.slot == 0 ? "result" : "second result";
    case Code::Apply: return ferrule::format("{} {}", name_of(instruction.fn), args);
    case Code::Convert: return "convert " + args;
    case Code::Bitcast: return "bitcast " + args;
    case Code::Lookup:
      return ferrule::format("lookup {} < {} from {}", index, to_string(instruction.index.extent()), args);
    case Code::Reduce: return ferrule::format("reduce {} {}", name_of(instruction.reduction), args);
    case Code::Store: return ferrule::format("store out{}[{}] = {}", instruction.slot, index, args);
  }
  FERRULE_UNREACHABLE();
}

}  // namespace

Dim Region::outer_size() const { return product(extents_of(outer)); }
Dim Region::row_size() const { return product(extents_of(row)); }
bool Region::has(Code code) const { return std::ranges::count(body, code, &Instruction::code) > 0; }

std::vector<int> Region::dependencies(int at) const {
  std::vector<int> found = body[at].args;
  for (int earlier = 0; earlier < at; ++earlier) {
    if (body[earlier].code == Code::Lookup && reads_variable(body[at], body[earlier].index))
      found.push_back(earlier);
  }
  return found;
}

std::vector<bool> Region::varies_with(const Dims& variables) const {
  std::vector<bool> varies(body.size());
  Dims outside_row = variables;
  std::erase_if(outside_row, [&](Dim variable) { return std::ranges::count(row, variable) > 0; });
  const std::vector<bool> varies_across_rows =
      outside_row == variables || !has(Code::Reduce) ? std::vector<bool>() : varies_with(outside_row);
  for (int at = 0; at < std::ssize(body); ++at) {
    if (body[at].code == Code::Reduce && !varies_across_rows.empty()) {
      varies[at] = varies_across_rows[at];
      continue;
    }
    const auto is_read = [&](Dim variable) {
      return body[at].code == Code::Result || reads_variable(body[at], variable);
    };
    varies[at] = std::ranges::any_of(variables, is_read) ||
                 std::ranges::any_of(dependencies(at), [&](int earlier) { return bool(varies[earlier]); });
  }
  return varies;
}

Dims Region::symbols() const {
  Dims found;
  const auto note = [&](Dim dim) {
    for (const Dim variable : variables_of(dim)) {
      if (variable.is_symbol() && std::ranges::count(found, variable) == 0) found.push_back(variable);
    }
  };
  std::ranges::for_each(extents_of(outer), note);
  std::ranges::for_each(extents_of(row), note);
  for (const Instruction& instruction : body) {
    note(instruction.code == Code::Lookup ? instruction.index.extent() : instruction.index);
    std::ranges::for_each(instruction.guards, note);
  }
  return found;
}

std::string to_string(const Region& region) {
  const auto describe_space = [](const Dims& variables) {
    return join(variables, ", ",
                [](Dim variable) { return to_string(variable) + " < " + to_string(variable.extent()); });
  };
  std::string text =
      ferrule::format("outer {}; row {}\n", describe_space(region.outer), describe_space(region.row));
  for (size_t at = 0; at < region.body.size(); ++at) {
    const Instruction& instruction = region.body[at];
    if (instruction.code != Code::Store)
      text += ferrule::format("%{}: {} = ", at, name_of(instruction.dtype));
    text += describe_work(instruction);
    if (!instruction.guards.empty()) text += " if " + to_string(instruction.guards) + " >= 0";
    text += '\n';
  }
  return text;
}

}  // namespace ferrule
