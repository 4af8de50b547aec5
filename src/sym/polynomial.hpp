// How a Dim is stored. Only sym/, and code that compiles a Dim to its own operations, look inside.
#pragma once

#include <atomic>

#include "sym/dim.hpp"

namespace ferrule {

/// What polynomials are made of. Interned, like them.
struct Atom {
  enum class Kind { Index, Symbol, Division, Min, Max };
  Kind kind;
  std::string name = {};
  int id = 0;
  /// An index's extent, or the two operands.
  Dim a = 0, b = 0;
  Interval bounds = {};
  /// How deeply operations nest in it; 0 for a variable.
  int depth = 0;

  bool is_variable() const { return kind == Kind::Index || kind == Kind::Symbol; }
};

struct Term {
  int64_t coefficient = 0;
  /// Sorted, with repeats for powers. Empty in the constant term.
  std::vector<const Atom*> factors = {};
  bool operator==(const Term&) const = default;
};

using Terms = std::vector<Term>;

struct Polynomial {
  /// Highest degree first, in an order that depends on structure alone, so that it is the same in every
  /// process.
  Terms terms;
  Interval bounds;
  std::vector<const Atom*> variables;
  /// How many terms and atoms it has when written out. An atom also counts its depth, which that bounds.
  int64_t length = 0;
  /// Whether it is provably not negative: 0 until asked, then 1 or -1.
  mutable std::atomic<int> proof = 0;

  /// Null for a constant.
  static const Polynomial* of(Dim dim) { return dim.polynomial_; }
  static Dim intern(Terms terms);
  static Dim intern(Atom atom);
};

/// A few operators can ask for a formula of any length, so there is a limit, and past it an InputError.
void check_formula_length(int64_t length);

Terms terms_of(Dim dim);
/// The atom, if `dim` is just that.
const Atom* as_atom(Dim dim);
inline Dim to_dim(const Atom* atom) { return Polynomial::intern({Term{1, {atom}}}); }

/// `dim` as `first * atom + second`, unless the atom occurs in a power. Other atoms are not looked into.
std::optional<std::pair<Dim, Dim>> factor_out(Dim dim, const Atom* atom);

Interval operator+(Interval x, Interval y);
Interval operator*(Interval x, Interval y);
Interval quotient_bounds(Interval x, Interval y);

int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);

}  // namespace ferrule
