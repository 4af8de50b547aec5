#include "ir/op.hpp"

#include <algorithm>
#include <bit>

#include "base/format.hpp"
#include "ir/graph.hpp"
#include "ir/size_fields.hpp"

namespace ferrule {
namespace {

class KeyWriter final : public Fields {
 public:
  std::string key;

  void operator()(std::string_view, bool& value) override { write(value); }
  void operator()(std::string_view, int64_t& value) override { write(value); }
  void operator()(std::string_view, double& value) override { write(std::bit_cast<uint64_t>(value)); }
  void operator()(std::string_view, Ints& value) override { write(to_string(value)); }
  void operator()(std::string_view, Dim& value) override { write(to_string(value)); }
  void operator()(std::string_view, Dims& value) override { write(to_string(value)); }
  void operator()(std::string_view, DType& value) override { write(name_of(value)); }
  void operator()(std::string_view, Blob& value) override { write(value.key()); }
  void body(std::string_view, Body& value) override { write(reinterpret_cast<uintptr_t>(value.get())); }
  void choice(std::string_view, int& index, std::span<const std::string_view>) override { write(index); }

 private:
  void write(const auto& value) { key += ferrule::format(" {}", value); }
};

class SymbolFinder final : public SizeFields {
 public:
  Dims symbols;

  void operator()(std::string_view, Dim& value) override { note(value); }
  void operator()(std::string_view, Dims& values) override {
    for (const Dim value : values) note(value);
  }
  void body(std::string_view, Body& graph) override {
    for (const Guard& guard : graph->guards()) note(guard.margin);
    for (const Node* node : graph->sorted()) {
      node->op().kind().visit(&node->op(), *this);
      for (const Dim size : node->output().shape()) note(size);
    }
  }

 private:
  void note(Dim dim) {
    for (const Dim symbol : variables_of(dim)) {
      if (std::ranges::count(symbols, symbol) == 0) symbols.push_back(symbol);
    }
  }
};

}  // namespace

void Fields::types(std::string_view name, Types& values) {
  for (Type& type : values) (*this)(name, type.dtype), (*this)(name, type.shape);
}

Dims Op::symbols() const {
  SymbolFinder finder;
  kind_->visit(this, finder);
  return std::move(finder.symbols);
}

std::string Op::key() const {
  KeyWriter writer;
  writer.key = name();
  kind_->visit(this, writer);
  return std::move(writer.key);
}

}  // namespace ferrule
