// An operator is a plain struct of attributes with
//
//   static const OpKind kind;      its name and behaviour, defined in ops/
//   void fields(Fields& f);        its one field list, which drives printing, parsing and comparing
//
// and `Op` holds any of them by value.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/blob.hpp"
#include "ir/type.hpp"

namespace ferrule {

class Op;
class Graph;
class Value;

/// A graph inside an operator. It sees the symbols around it, but takes values only as its inputs.
using Body = std::shared_ptr<const Graph>;

/// Reads or writes the attributes of an operator, one call for each.
class Fields {
 public:
  virtual ~Fields() = default;
  virtual void operator()(std::string_view name, bool& value) = 0;
  virtual void operator()(std::string_view name, int64_t& value) = 0;
  virtual void operator()(std::string_view name, double& value) = 0;
  virtual void operator()(std::string_view name, Ints& value) = 0;
  virtual void operator()(std::string_view name, Dim& value) = 0;
  virtual void operator()(std::string_view name, Dims& value) = 0;
  virtual void operator()(std::string_view name, DType& value) = 0;
  virtual void operator()(std::string_view name, Blob& value) = 0;
  /// Only control operators have these two. By default, types are visited part by part and bodies not at all.
  virtual void types(std::string_view name, Types& values);
  virtual void body(std::string_view /*name*/, Body& /*value*/) {}
  /// An enumeration, spelled `names[index]`.
  virtual void choice(std::string_view name, int& index, std::span<const std::string_view> names) = 0;

  template <class Enum>
  void operator()(std::string_view name, Enum& value, std::span<const std::string_view> names) {
    int index = static_cast<int>(value);
    choice(name, index, names);
    value = static_cast<Enum>(index);
  }
};

struct OpKind {
  std::string_view name;
  /// A copy of `from`, or of the default attributes if that is null, after `fields` has visited it.
  Op (*visit)(const Op* from, Fields& fields);
  /// The result types. Operands that do not fit are an InputError; the caller adds the node's name.
  Types (*infer)(const Op& op, const Types& inputs);
  /// Plain loops that fill `outputs`, which arrive allocated. Null for a composite or a control operator.
  void (*evaluate)(const Op& op, const Tensors& inputs, const Tensors& outputs, const Bindings& bindings);
  /// A composite's meaning in simpler operators, added to `graph` under the node name `name`. Else null.
  std::vector<Value> (*decompose)(const Op& op, Graph& graph, const std::vector<Value>& inputs,
                                  const std::string& name);
  /// The symbols to which a control operator gives their values as it runs. Null for any other operator.
  Dims (*defines)(const Op& op);
};

class Op {
 public:
  template <class Attributes>
  requires requires { Attributes::kind; }
  Op(Attributes attributes)  // NOLINT(google-explicit-constructor)
      : kind_(&Attributes::kind), attributes_(std::make_shared<const Attributes>(std::move(attributes))) {}

  const OpKind& kind() const { return *kind_; }
  std::string_view name() const { return kind_->name; }
  bool is_composite() const { return kind_->decompose != nullptr; }
  /// The host carries it out, between the device's steps.
  bool is_control() const { return kind_->defines != nullptr; }

  template <class Attributes>
  const Attributes* as() const {
    return kind_ == &Attributes::kind ? static_cast<const Attributes*>(attributes_.get()) : nullptr;
  }

  /// Equal for equal operators, within one process.
  std::string key() const;
  /// Those that its attributes and bodies mention, each once.
  Dims symbols() const;

 private:
  const OpKind* kind_;
  std::shared_ptr<const void> attributes_;
};

}  // namespace ferrule
