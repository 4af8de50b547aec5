// Reads the parts of a statement that are not values: numbers, sizes, types, constants and attributes.
#pragma once

#include "ir/op.hpp"
#include "ops/text/tokens.hpp"

namespace ferrule {

class LiteralReader {
 public:
  explicit LiteralReader(Tokens& tokens) : tokens_(tokens) {}

  /// `NAME in [MIN, MAX]`, before the symbol's first use.
  void declare_symbol();

  void declare_body(const std::string& name, Body body);

  bool sees_number() const;
  /// With its sign. What it means depends on the type that it is for.
  std::string number();
  int64_t integer();
  double real();
  Ints integers();
  Dim dim();
  Dims dims();
  DType dtype();
  Type type();
  Types types();
  /// By its name.
  Body body();
  Tensor tensor();
  /// An operator of this kind, with the attributes in square brackets if any follow.
  Op attributes(const OpKind& kind);

 private:
  Dim term();
  Dim factor();
  Tensor random(DType dtype, const Shape& shape);
  /// Counts a constant whose elements the text does not list.
  void count_generated(const Shape& shape);

  Tokens& tokens_;
  std::map<std::string, Dim> symbols_;
  std::map<std::string, Body> bodies_;
  int64_t generated_elements_ = 0;
};

/// One number for each element, or one for all.
Tensor tensor_from_numbers(DType dtype, const Shape& shape, const std::vector<std::string>& numbers);

}  // namespace ferrule
