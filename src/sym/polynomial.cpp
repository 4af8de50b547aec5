#include "sym/polynomial.hpp"

#include <algorithm>
#include <compare>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "sym/intern.hpp"
#include "sym/undecided.hpp"

namespace ferrule {
namespace {

constexpr Interval everything;

std::strong_ordering compare(Dim a, Dim b);

std::strong_ordering compare(const Atom* x, const Atom* y) {
  if (x == y) return std::strong_ordering::equal;
  const auto head = [](const Atom* atom) { return std::tie(atom->kind, atom->id, atom->name); };
  if (const auto order = head(x) <=> head(y); order != 0) return order;
  if (x->a != y->a) return compare(x->a, y->a);
  if (x->b != y->b) return compare(x->b, y->b);
  return std::tie(x->bounds.min, x->bounds.max) <=> std::tie(y->bounds.min, y->bounds.max);
}

std::strong_ordering compare_factors(const Term& x, const Term& y) {
  if (x.factors.size() != y.factors.size()) return y.factors.size() <=> x.factors.size();
  const auto [i, j] = std::ranges::mismatch(x.factors, y.factors);
  return i == x.factors.end() ? std::strong_ordering::equal : compare(*i, *j);
}

std::strong_ordering compare(Dim a, Dim b) {
  const Terms x = terms_of(a);
  const Terms y = terms_of(b);
  const auto [i, j] = std::ranges::mismatch(x, y);
  if (i == x.end() || j == y.end()) return x.size() <=> y.size();
  const auto order = compare_factors(*i, *j);
  return order != 0 ? order : i->coefficient <=> j->coefficient;
}

bool is_unbounded(int64_t bound) { return bound == everything.min || bound == everything.max; }

int64_t multiply_bounds(int64_t a, int64_t b) {
  int64_t product = 0;
  if (a == 0 || b == 0) return 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? everything.max : everything.min;
}

void normalize(Terms& terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, [](const Atom* x, const Atom* y) { return compare(x, y) < 0; });
  }
  std::ranges::sort(terms, [](const Term& x, const Term& y) { return compare_factors(x, y) < 0; });
  for (size_t i = 1; i < terms.size(); ++i) {
    if (terms[i].factors != terms[i - 1].factors) continue;
    terms[i].coefficient = checked_add(terms[i].coefficient, std::exchange(terms[i - 1].coefficient, 0));
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

std::vector<const Atom*> variables_in(const Terms& terms) {
  std::vector<const Atom*> variables;
  const auto note = [&](const Atom* variable) {
    if (std::ranges::count(variables, variable) == 0) variables.push_back(variable);
  };
  for (const Term& term : terms) {
    for (const Atom* atom : term.factors) {
      if (atom->is_variable()) {
        note(atom);
        continue;
      }
      for (const Dim operand : {atom->a, atom->b}) {
        if (const Polynomial* inner = Polynomial::of(operand)) std::ranges::for_each(inner->variables, note);
      }
    }
  }
  return variables;
}

int depth_of(Dim dim) {
  int depth = 0;
  for (const Term& term : terms_of(dim)) {
    for (const Atom* atom : term.factors) depth = std::max(depth, atom->depth);
  }
  return depth;
}

int64_t length_of(Dim dim) { return dim.is_constant() ? 0 : Polynomial::of(dim)->length; }

template <class... Parts>
void append_bytes(std::string& key, const Parts&... parts) {
  (key.append(reinterpret_cast<const char*>(&parts), sizeof(Parts)),
   ...);  // NOLINT(bugprone-sizeof-expression)
}

std::vector<const void*> parts_of(const Polynomial& polynomial) {
  std::vector<const void*> parts;
  for (const Term& term : polynomial.terms)
    parts.insert(parts.end(), term.factors.begin(), term.factors.end());
  return parts;
}

std::vector<const void*> parts_of(const Atom& atom) {
  std::vector<const void*> parts = {Polynomial::of(atom.a), Polynomial::of(atom.b)};
  std::erase(parts, nullptr);
  return parts;
}

template <class T, class Make>
const T* find_or_make(std::string key, Make make) {
  key += std::is_same_v<T, Atom> ? 'a' : 'p';
  return static_cast<const T*>(intern_object(std::move(key), [&] {
    const std::shared_ptr<const T> object = make();
    return Made{object, parts_of(*object)};
  }));
}

}  // namespace

Interval operator*(Interval x, Interval y) {
  const auto [low, high] = std::minmax({multiply_bounds(x.min, y.min), multiply_bounds(x.min, y.max),
                                        multiply_bounds(x.max, y.min), multiply_bounds(x.max, y.max)});
  return {low, high};
}

Interval operator+(Interval x, Interval y) {
  const auto add = [](int64_t a, int64_t b, int64_t unbounded) {
    int64_t sum = 0;
    return a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
  };
  return {add(x.min, y.min, everything.min), add(x.max, y.max, everything.max)};
}

Dim Polynomial::intern(Terms terms) {
  normalize(terms);
  if (terms.empty()) return 0;
  if (terms[0].factors.empty()) return terms[0].coefficient;

  std::string key;
  Interval bounds = {0, 0};
  int64_t length = std::ssize(terms);
  for (const Term& term : terms) {
    append_bytes(key, term.coefficient, term.factors.size());
    Interval range = {term.coefficient, term.coefficient};
    for (const Atom* atom : term.factors) {
      append_bytes(key, atom);
      range = range * atom->bounds;
      length += 1 + atom->depth + (atom->is_variable() ? 0 : length_of(atom->a) + length_of(atom->b));
    }
    bounds = bounds + range;
  }
  check_formula_length(length);
  Dim dim;
  dim.polynomial_ = find_or_make<Polynomial>(std::move(key), [&] {
    auto polynomial = std::make_unique<Polynomial>();
    polynomial->variables = variables_in(terms);
    polynomial->terms = std::move(terms);
    polynomial->bounds = bounds;
    polynomial->length = length;
    return polynomial;
  });
  return dim;
}

Dim Polynomial::intern(Atom atom) {
  std::string key;
  append_bytes(key, atom.kind, atom.id, atom.a, atom.b, atom.bounds);
  if (!atom.is_variable()) atom.depth = 1 + std::max(depth_of(atom.a), depth_of(atom.b));
  return to_dim(find_or_make<Atom>(key + atom.name, [&] { return std::make_unique<Atom>(std::move(atom)); }));
}

void check_formula_length(int64_t length) {
  constexpr int64_t longest = 1 << 15;
  if (length <= longest) return;
  fail<Undecided>(
      "a formula of the open dimensions has more than {} parts, which is the limit; give them sizes",
      longest);
}

Terms terms_of(Dim dim) {
  if (const Polynomial* polynomial = Polynomial::of(dim)) return polynomial->terms;
  return dim == 0 ? Terms{} : Terms{{dim.value()}};
}

const Atom* as_atom(Dim dim) {
  const Polynomial* polynomial = Polynomial::of(dim);
  if (polynomial == nullptr || polynomial->terms.size() != 1) return nullptr;
  const Term& term = polynomial->terms[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0] : nullptr;
}

std::optional<std::pair<Dim, Dim>> factor_out(Dim dim, const Atom* atom) {
  Terms with;
  Terms without;
  for (Term& term : terms_of(dim)) {
    const size_t power = std::erase(term.factors, atom);
    if (power > 1) return std::nullopt;
    (power == 1 ? with : without).push_back(std::move(term));
  }
  return std::pair(Polynomial::intern(std::move(with)), Polynomial::intern(std::move(without)));
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size overflows: {} + {}", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size overflows: {} x {}", a, b);
  return product;
}

}  // namespace ferrule
