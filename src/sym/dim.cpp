#include "sym/dim.hpp"

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "base/error.hpp"
#include "sym/polynomial.hpp"

namespace ferrule {
namespace {

const Atom* as_atom(Dim dim, Atom::Kind kind) {
  const Atom* atom = as_atom(dim);
  return atom != nullptr && atom->kind == kind ? atom : nullptr;
}

bool depends_on(const Atom* atom, Dim variable) {
  return !atom->is_variable() && (depends_on(atom->a, variable) || depends_on(atom->b, variable));
}

class Substitution {
 public:
  explicit Substitution(const std::function<Dim(Dim)>& replacement) : replacement_(replacement) {}

  Dim operator()(Dim dim) {
    if (dim.is_constant()) return dim;
    Dim sum = 0;
    for (const Term& term : Polynomial::of(dim)->terms) {
      Dim product = term.coefficient;
      for (const Atom* atom : term.factors) {
        if (!done_.contains(atom)) done_.emplace(atom, replace(*atom));
        product *= done_.at(atom);
      }
      sum += product;
    }
    return sum;
  }

 private:
  Dim replace(const Atom& atom) {
    if (atom.is_variable()) return replacement_(to_dim(&atom));
    const Dim a = (*this)(atom.a);
    const Dim b = (*this)(atom.b);
    if (a == atom.a && b == atom.b) return to_dim(&atom);
    return atom.kind == Atom::Kind::Division ? floor_div(a, b)
           : atom.kind == Atom::Kind::Min    ? min(a, b)
                                             : max(a, b);
  }

  const std::function<Dim(Dim)>& replacement_;
  std::unordered_map<const Atom*, Dim> done_;
};

void collect_divisions(Dim dim, std::vector<std::pair<Dim, Dim>>& found) {
  for (const Term& term : terms_of(dim)) {
    for (const Atom* atom : term.factors) {
      const std::pair operands(atom->a, atom->b);
      const bool is_division = atom->kind == Atom::Kind::Division;
      if (atom->is_variable() || (is_division && std::ranges::count(found, operands) > 0)) continue;
      collect_divisions(atom->a, found);
      collect_divisions(atom->b, found);
      if (is_division) found.push_back(operands);
    }
  }
}

bool is_identifier(std::string_view name) {
  const auto is_word = [](unsigned char c) { return c == '_' || (c < 0x80 && std::isalnum(c) != 0); };
  return !name.empty() && (name[0] < '0' || name[0] > '9') && std::ranges::all_of(name, is_word);
}

std::string render(const Atom* atom, const Notation& notation) {
  if (atom->is_variable()) return notation.variable(to_dim(atom));
  if (atom->kind == Atom::Kind::Division) return notation.division(atom->a, atom->b);
  return ferrule::format("{}({}, {})", atom->kind == Atom::Kind::Min ? "min" : "max",
                         render(atom->a, notation), render(atom->b, notation));
}

}  // namespace

Dim Dim::symbol(std::string_view name, Interval range) {
  if (range.min == range.max) return range.min;
  return Polynomial::intern(Atom{.kind = Atom::Kind::Symbol, .name = std::string(name), .bounds = range});
}

Dim Dim::index(int id, Dim extent) {
  if (extent == 1) return 0;
  const int64_t most = extent.bounds().max;
  const int64_t last = most == Interval().max ? most : std::max<int64_t>(most, 1) - 1;
  return Polynomial::intern(Atom{.kind = Atom::Kind::Index, .id = id, .a = extent, .bounds = {0, last}});
}

int64_t Dim::value() const {
  FERRULE_ASSERT(is_constant());
  return value_;
}

bool Dim::is_symbol() const { return as_atom(*this, Atom::Kind::Symbol) != nullptr; }
bool Dim::is_index() const { return as_atom(*this, Atom::Kind::Index) != nullptr; }

const std::string& Dim::symbol_name() const {
  FERRULE_ASSERT(is_symbol());
  return as_atom(*this)->name;
}

int Dim::index_id() const {
  FERRULE_ASSERT(is_index());
  return as_atom(*this)->id;
}

Dim Dim::extent() const {
  if (*this == 0) return 1;
  FERRULE_ASSERT(is_index());
  return as_atom(*this)->a;
}

Interval Dim::bounds() const { return is_constant() ? Interval{value_, value_} : polynomial_->bounds; }

Dim operator+(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.value(), b.value());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Terms terms = terms_of(a);
  for (Term& term : terms_of(b)) terms.push_back(std::move(term));
  return Polynomial::intern(std::move(terms));
}

Dim operator*(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.value(), b.value());
  if (a == 1 || b == 1) return a == 1 ? b : a;
  Terms terms;
  const Terms left = terms_of(a), right = terms_of(b);
  check_formula_length(std::ssize(left) * std::ssize(right));
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back(Term{checked_multiply(x.coefficient, y.coefficient), x.factors});
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  return Polynomial::intern(std::move(terms));
}

Dim operator-(Dim a) { return a * -1; }
Dim operator-(Dim a, Dim b) { return a + -b; }

Dims variables_of(Dim dim) {
  Dims variables;
  if (const Polynomial* polynomial = Polynomial::of(dim)) {
    for (const Atom* atom : polynomial->variables) variables.push_back(to_dim(atom));
  }
  return variables;
}

bool depends_on(Dim dim, Dim variable) {
  const Polynomial* polynomial = Polynomial::of(dim);
  return polynomial != nullptr && std::ranges::count(polynomial->variables, as_atom(variable)) > 0;
}

std::optional<Dim> linear_coefficient(Dim dim, Dim variable) {
  if (!depends_on(dim, variable)) return 0;
  for (const Term& term : Polynomial::of(dim)->terms) {
    if (std::ranges::any_of(term.factors, [&](const Atom* atom) { return depends_on(atom, variable); })) {
      return std::nullopt;
    }
  }
  const auto parts = factor_out(dim, as_atom(variable));
  return parts ? std::optional(parts->first) : std::nullopt;
}

std::vector<std::pair<Dim, Dim>> divisions_of(Dim dim) {
  std::vector<std::pair<Dim, Dim>> found;
  collect_divisions(dim, found);
  return found;
}

Dim substitute(Dim dim, const std::function<Dim(Dim)>& replacement) { return Substitution(replacement)(dim); }

Dim substitute(Dim dim, Dim variable, Dim value) {
  if (!depends_on(dim, variable)) return dim;
  return substitute(dim, [&](Dim found) { return found == variable ? value : found; });
}

Dim substitute(Dim dim, const Bindings& bindings) {
  if (dim.is_constant() || bindings.empty()) return dim;
  return substitute(dim, [&](Dim variable) -> Dim {
    if (variable.is_index()) return Dim::index(variable.index_id(), substitute(variable.extent(), bindings));
    const auto bound = bindings.find(variable.symbol_name());
    return bound == bindings.end() ? variable : bound->second;
  });
}

std::string render(Dim dim, const Notation& notation) {
  if (dim.is_constant()) return std::to_string(dim.value());
  std::string text;
  for (const Term& term : Polynomial::of(dim)->terms) {
    const bool negative = term.coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    std::vector<std::string> factors;
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (magnitude != "1" || term.factors.empty()) factors.push_back(magnitude);
    for (const Atom* atom : term.factors) factors.push_back(render(atom, notation));
    text += join(factors, "*");
  }
  return text;
}

std::string to_string(Dim dim) {
  static const Notation notation = {
      .variable =
          [](Dim variable) {
            if (variable.is_index()) return ferrule::format("${}", variable.index_id());
            return is_identifier(variable.symbol_name()) ? variable.symbol_name()
                                                         : quote(variable.symbol_name());
          },
      .division = [](Dim a,
                     Dim b) { return ferrule::format("floor_div({}, {})", to_string(a), to_string(b)); },
  };
  return render(dim, notation);
}

std::string to_string(const Dims& dims) {
  return "[" + join(dims, ", ", [](Dim dim) { return to_string(dim); }) + "]";
}

int64_t typical(Dim size) {
  return size.is_constant() ? size.value() : std::max<int64_t>(typical_where(size, size), 1);
}

int64_t typical_where(Dim positive, Dim size) {
  // Nothing if it overflows, which says that the guess is bad and not that the model is.
  const auto guessed = [](Dim formula, int64_t middling) -> std::optional<int64_t> {
    const auto within_range = [&](Dim symbol) -> Dim {
      return std::clamp(middling, symbol.bounds().min, symbol.bounds().max);
    };
    try {
      return substitute(formula, within_range).value();
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  // After long strides, as in a model of sound, a short input leaves nothing or a negative size.
  for (const int64_t middling : {64, 1024, 16384, 4}) {
    if (guessed(positive, middling).value_or(0) <= 0) continue;
    if (const auto value = guessed(size, middling)) return *value;
  }
  return guessed(size, 64).value_or(1);
}

Dim product(const Dims& dims) {
  Dim result = 1;
  for (const Dim dim : dims) result *= dim;
  return result;
}

Dims to_dims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

std::vector<int64_t> evaluate(const Dims& dims, const Bindings& bindings) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim dim : dims) values.push_back(dim.evaluate(bindings));
  return values;
}

bool is_static(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

Dims dense_strides(const Dims& shape) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace ferrule
