// Floor division, simplified far enough that reshaping an index and reshaping it back leaves no trace.
#include <algorithm>
#include <numeric>

#include "sym/polynomial.hpp"

namespace ferrule {
namespace {

int64_t floor_div_integers(int64_t a, int64_t b) {
  if (b == -1) return checked_multiply(a, -1);
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

/// Removes `factors` from `term`, and returns those of them that it had.
std::vector<const Atom*> remove_factors(Term& term, const std::vector<const Atom*>& factors) {
  std::vector<const Atom*> removed;
  for (const Atom* factor : factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) continue;
    term.factors.erase(found);
    removed.push_back(factor);
  }
  return removed;
}

struct Division {
  Dim quotient, remainder;
};

/// Polynomial long division, for a `b` whose leading coefficient is positive.
Division divide(Dim a, Dim b) {
  const Term lead = terms_of(b).front();
  Division result = {0, a};
  for (bool again = true; again;) {
    Terms multiple;
    for (Term& term : terms_of(result.remainder)) {
      const bool both_constant = term.factors.empty() && lead.factors.empty();
      if (term.coefficient % lead.coefficient != 0 && !both_constant) continue;
      if (remove_factors(term, lead.factors) != lead.factors) continue;
      multiple.push_back({floor_div_integers(term.coefficient, lead.coefficient), term.factors});
    }
    const Dim step = Polynomial::intern(std::move(multiple));
    result = {result.quotient + step, result.remainder - step * b};
    again = step != 0;
  }
  return result;
}

bool is_digit_of(Dim value, Dim base) { return known_le(0, value) && known_lt(value, base); }

/// floor((g*x + y) / (g*c)) is floor(x / c) when 0 <= y < g.
std::optional<Dim> cancel_common_factor(Dim a, Dim b) {
  for (Term common : terms_of(a)) {
    for (Term& term : terms_of(b)) {
      common = {std::gcd(common.coefficient, term.coefficient), remove_factors(term, common.factors)};
    }
    const Dim factor = Polynomial::intern({common});
    if (factor == 1) continue;
    const Division parts = divide(a, factor);
    if (is_digit_of(parts.remainder, factor)) return floor_div(parts.quotient, divide(b, factor).quotient);
  }
  return std::nullopt;
}

/// floor((floor(x / c) + k) / b) is floor((x + k*c) / (c*b)) for positive c, and b not negative.
std::optional<Dim> merge_nested_division(Dim a, Dim b) {
  const Terms terms = terms_of(a);
  const Dim constant = terms.back().factors.empty() ? terms.back().coefficient : 0;
  const Atom* inner = as_atom(a - constant);
  if (inner == nullptr || inner->kind != Atom::Kind::Division || !known_lt(0, inner->b)) return std::nullopt;
  return floor_div(inner->a + constant * inner->b, inner->b * b);
}

/// For an `a` of which no term is a multiple of `b`.
Dim divide_remainder(Dim a, Dim b) {
  if (a == 0 || is_digit_of(a, b)) return 0;
  const Interval bounds = quotient_bounds(a.bounds(), b.bounds());
  if (bounds.min == bounds.max) return bounds.min;
  if (known_le(0, b)) {
    if (const auto simpler = cancel_common_factor(a, b)) return *simpler;
    if (const auto simpler = merge_nested_division(a, b)) return *simpler;
  }
  return Polynomial::intern(Atom{.kind = Atom::Kind::Division, .a = a, .b = b, .bounds = bounds});
}

}  // namespace

Interval quotient_bounds(Interval x, Interval y) {
  constexpr Interval unbounded;
  if (y.min < 1) return x.min >= 0 && y.min >= 0 ? Interval{0, x.max} : unbounded;
  return {x.min == unbounded.min ? x.min : floor_div_integers(x.min, x.min < 0 ? y.min : y.max),
          x.max == unbounded.max ? x.max : floor_div_integers(x.max, x.max < 0 ? y.max : y.min)};
}

Dim floor_div(Dim a, Dim b) {
  if (b == 0) return 0;
  if (b == 1) return a;
  if (a.is_constant() && b.is_constant()) return floor_div_integers(a.value(), b.value());
  if (terms_of(b).front().coefficient < 0) return floor_div(-a, -b);
  if (is_digit_of(a, b)) return 0;
  const Division parts = divide(a, b);
  return parts.quotient + divide_remainder(parts.remainder, b);
}

Dim ceil_div(Dim a, Dim b) { return known_lt(0, b) ? floor_div(a + b - 1, b) : -floor_div(-a, b); }

Dim mod(Dim a, Dim b) { return a - b * floor_div(a, b); }

}  // namespace ferrule
