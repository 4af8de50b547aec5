// Proves inequalities by elimination: an atom whose coefficient has a known sign is replaced by its worst
// case, outermost atoms first, until plain interval bounds decide.
#include <algorithm>

#include "base/error.hpp"
#include "sym/polynomial.hpp"

namespace ferrule {
namespace {

bool is_never_negative(Dim dim);

/// Operations come before what they contain, and an index before the symbols of its extent.
const Atom* outermost_atom(const Polynomial& polynomial) {
  const auto priority = [](const Atom* atom) {
    return std::pair(atom->depth, atom->kind == Atom::Kind::Index);
  };
  const Atom* outermost = polynomial.terms[0].factors[0];
  for (const Term& term : polynomial.terms) {
    for (const Atom* atom : term.factors) {
      if (priority(atom) > priority(outermost)) outermost = atom;
    }
  }
  return outermost;
}

bool prove_by_elimination(Dim dim) {
  const Atom& atom = *outermost_atom(*Polynomial::of(dim));
  const auto parts = factor_out(dim, &atom);
  if (!parts) return false;
  const Dim slope = parts->first;
  const Dim rest = parts->second;
  const bool rising = is_never_negative(slope);
  if (!rising && !is_never_negative(-slope)) return false;

  const auto holds_at = [&](Dim value) { return is_never_negative(slope * value + rest); };
  const auto holds_at_bound = [&] {
    return rising ? atom.bounds.min != Interval().min && holds_at(atom.bounds.min)
                  : atom.bounds.max != Interval().max && holds_at(atom.bounds.max);
  };
  switch (atom.kind) {
    case Atom::Kind::Symbol: return holds_at_bound();
    case Atom::Kind::Index: return holds_at(rising ? 0 : atom.a - 1);
    case Atom::Kind::Min:
    case Atom::Kind::Max:
      if (rising == (atom.kind == Atom::Kind::Min)) return holds_at(atom.a) && holds_at(atom.b);
      return holds_at(atom.a) || holds_at(atom.b);
    case Atom::Kind::Division: {
      if (holds_at_bound()) return true;
      if (!is_never_negative(atom.b - 1)) return false;
      // Multiplied through by b, using a - b < b * floor(a / b) <= a, and that an integer above -1 is not
      // negative.
      const Dim worst = rising ? atom.a - atom.b + 1 : atom.a;
      return is_never_negative(slope * worst + rest * atom.b + atom.b - 1);
    }
  }
  FERRULE_UNREACHABLE();
}

bool is_never_negative(Dim dim) {
  if (dim.bounds().min >= 0) return true;
  if (dim.bounds().max < 0) return false;
  std::atomic<int>& proof = Polynomial::of(dim)->proof;
  if (proof == 0) proof = prove_by_elimination(dim) ? 1 : -1;
  return proof > 0;
}

/// A minimum or maximum that cannot be decided. Its operands are ordered so that both spellings are one atom.
Dim undecided(Atom::Kind kind, Dim a, Dim b) {
  if (to_string(a) < to_string(b)) std::swap(a, b);
  const auto pick = [&](int64_t x, int64_t y) {
    return kind == Atom::Kind::Min ? std::min(x, y) : std::max(x, y);
  };
  const Interval bounds = {pick(a.bounds().min, b.bounds().min), pick(a.bounds().max, b.bounds().max)};
  return Polynomial::intern(Atom{.kind = kind, .a = a, .b = b, .bounds = bounds});
}

}  // namespace

bool known_le(Dim a, Dim b) {
  if (a == b || a.bounds().max <= b.bounds().min) return true;
  if (a.bounds().min > b.bounds().max) return false;
  try {
    return is_never_negative(b - a);
  } catch (const InputError&) {
    return false;  // The proof overflowed, which the sizes themselves need not.
  }
}

Dim min(Dim a, Dim b) { return known_le(a, b) ? a : known_le(b, a) ? b : undecided(Atom::Kind::Min, a, b); }
Dim max(Dim a, Dim b) { return known_le(a, b) ? b : known_le(b, a) ? a : undecided(Atom::Kind::Max, a, b); }

}  // namespace ferrule
