// Sizes at given values of the symbols. This runs for every bind, so it builds no polynomial.
#include <algorithm>

#include "base/error.hpp"
#include "sym/polynomial.hpp"

namespace ferrule {
namespace {

int64_t value_of(const Atom& atom, const Bindings& bindings) {
  if (atom.is_variable()) {
    const auto bound = bindings.find(atom.name);
    if (atom.kind == Atom::Kind::Index || bound == bindings.end())
      fail<InternalError>("{} has no value yet", to_string(to_dim(&atom)));
    return bound->second;
  }
  const int64_t a = atom.a.evaluate(bindings), b = atom.b.evaluate(bindings);
  if (atom.kind == Atom::Kind::Division) return floor_div(a, b).value();
  return atom.kind == Atom::Kind::Min ? std::min(a, b) : std::max(a, b);
}

Interval bounds_of(const Atom& atom, const Bindings& bindings) {
  if (atom.kind == Atom::Kind::Symbol) {
    const auto bound = bindings.find(atom.name);
    return bound == bindings.end() ? atom.bounds : Interval{bound->second, bound->second};
  }
  const Interval a = atom.a.bounds(bindings), b = atom.b.bounds(bindings);
  switch (atom.kind) {
    case Atom::Kind::Index: return {0, a.max == Interval().max ? a.max : std::max<int64_t>(a.max, 1) - 1};
    case Atom::Kind::Division: return quotient_bounds(a, b);
    case Atom::Kind::Min: return {std::min(a.min, b.min), std::min(a.max, b.max)};
    default: return {std::max(a.min, b.min), std::max(a.max, b.max)};
  }
}

}  // namespace

int64_t Dim::evaluate(const Bindings& bindings) const {
  if (is_constant()) return value_;
  int64_t sum = 0;
  for (const Term& term : polynomial_->terms) {
    int64_t product = term.coefficient;
    for (const Atom* atom : term.factors) product = checked_multiply(product, value_of(*atom, bindings));
    sum = checked_add(sum, product);
  }
  return sum;
}

Interval Dim::bounds(const Bindings& bindings) const {
  if (is_constant() || bindings.empty()) return bounds();
  Interval sum = {0, 0};
  for (const Term& term : polynomial_->terms) {
    Interval product = {term.coefficient, term.coefficient};
    for (const Atom* atom : term.factors) product = product * bounds_of(*atom, bindings);
    sum = sum + product;
  }
  return sum;
}

bool is_bound(Dim dim, const Bindings& bindings) {
  return dim.is_constant() || std::ranges::all_of(Polynomial::of(dim)->variables, [&](const Atom* variable) {
           return variable->kind == Atom::Kind::Symbol && bindings.contains(variable->name);
         });
}

}  // namespace ferrule
