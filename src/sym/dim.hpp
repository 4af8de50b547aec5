// Integer algebra for dimensions and indices.
//
// A Dim is an interned polynomial over atoms: size symbols, index variables, floor divisions, minima and
// maxima. Every operation returns a canonical form, so `==` is one comparison and means "provably equal".
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// Inclusive bounds. The ends of int64_t stand for "unbounded".
struct Interval {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  bool operator==(const Interval&) const = default;
};

/// The values of size symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

struct Polynomial;

class Dim {
 public:
  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)

  /// A size that is known at bind, or that a control operator defines. Its name may be any text.
  static Dim symbol(std::string_view name, Interval range = {.min = 1});
  /// A variable that runs over [0, extent). With an extent of 1 it is the constant 0.
  static Dim index(int id, Dim extent);

  bool is_constant() const { return polynomial_ == nullptr; }
  std::optional<int64_t> constant() const { return is_constant() ? std::optional(value_) : std::nullopt; }
  /// Requires `is_constant()`.
  int64_t value() const;

  /// Whether this is one bare size symbol, and then its name.
  bool is_symbol() const;
  const std::string& symbol_name() const;
  /// Whether this is one bare index variable, and then its id and extent. The constant 0 has extent 1.
  bool is_index() const;
  int index_id() const;
  Dim extent() const;

  Interval bounds() const;
  /// With the bound symbols at their values. Like `evaluate`, it interns nothing.
  Interval bounds(const Bindings& bindings) const;
  /// An unbound symbol is an InternalError.
  int64_t evaluate(const Bindings& bindings) const;

  bool operator==(const Dim&) const = default;

 private:
  friend struct Polynomial;
  const Polynomial* polynomial_ = nullptr;
  int64_t value_ = 0;
};

using Dims = std::vector<Dim>;

// Arithmetic that overflows int64_t is an InputError.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator-(Dim a);
Dim operator*(Dim a, Dim b);
inline Dim& operator+=(Dim& a, Dim b) { return a = a + b; }
inline Dim& operator*=(Dim& a, Dim b) { return a = a * b; }
/// Rounds toward minus infinity. Division by zero gives 0, since empty tensors have no indices to get wrong.
Dim floor_div(Dim a, Dim b);
Dim ceil_div(Dim a, Dim b);
/// Has the sign of `b`.
Dim mod(Dim a, Dim b);
Dim min(Dim a, Dim b);
Dim max(Dim a, Dim b);

/// True only when provable. "Unknown" is neither a claim nor its opposite being known.
bool known_le(Dim a, Dim b);
inline bool known_lt(Dim a, Dim b) { return known_le(a + 1, b); }
inline bool known_ne(Dim a, Dim b) { return known_lt(a, b) || known_lt(b, a); }
inline bool known_multiple(Dim a, Dim of) { return mod(a, of) == 0; }

/// The size symbols and index variables in `dim`, each once. An index's extent is not searched.
Dims variables_of(Dim dim);
bool depends_on(Dim dim, Dim variable);
/// Whether `evaluate` would succeed.
bool is_bound(Dim dim, const Bindings& bindings);
/// The `c` for which `dim` is `c * variable` plus terms without that variable, if it is so.
std::optional<Dim> linear_coefficient(Dim dim, Dim variable);
/// The numerator and denominator of each floor division in `dim`, innermost first.
std::vector<std::pair<Dim, Dim>> divisions_of(Dim dim);

/// Replaces each symbol and index variable by what `replacement` returns for it, and simplifies.
Dim substitute(Dim dim, const std::function<Dim(Dim variable)>& replacement);
Dim substitute(Dim dim, Dim variable, Dim value);
/// Replaces the bound symbols, also in the extents of index variables.
Dim substitute(Dim dim, const Bindings& bindings);

/// "2*batch + floor_div(seq + 1, 2)". A name that is no identifier is quoted; index variables read `$0`.
std::string to_string(Dim dim);
/// "[batch, 3]".
std::string to_string(const Dims& dims);

/// How `render` spells what is not +, - or *.
struct Notation {
  std::function<std::string(Dim variable)> variable;
  std::function<std::string(Dim numerator, Dim denominator)> division;
};
std::string render(Dim dim, const Notation& notation);

/// A size to plan for, where one choice must serve all: each symbol counts as a middling value of its range.
int64_t typical(Dim size);
/// The same for sizes that must agree: the symbols have the values that make `positive` so.
int64_t typical_where(Dim positive, Dim size);

Dim product(const Dims& dims);
Dims to_dims(const std::vector<int64_t>& values);
std::vector<int64_t> evaluate(const Dims& dims, const Bindings& bindings = {});
bool is_static(const Dims& dims);
Dims dense_strides(const Dims& shape);

}  // namespace ferrule
