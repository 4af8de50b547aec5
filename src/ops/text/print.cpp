#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/hash.hpp"
#include "ops/ops.hpp"
#include "ops/text.hpp"
#include "ops/text/tokens.hpp"

namespace ferrule {
namespace {

constexpr int64_t most_shown = 16;
/// Loading a larger constant may mean folding a model's weights.
constexpr int64_t most_inspected = 1 << 16;

std::string spelled(const std::string& name) { return is_word(name) ? name : quote(name); }

/// With as few digits as give the same value of the type again.
std::string print_real(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  for (int digits = 6; dtype != DType::F64 && digits <= 9; ++digits) {
    std::string text = format("{:.{}g}", value, digits);
    if (Tensor::from_reals(dtype, {}, {*parse_number<double>(text)}).to_reals()[0] == value) return text;
  }
  return format("{}", value);
}

std::string print_elements(const Tensor& tensor) {
  if (is_float(tensor.dtype())) {
    return join(tensor.to_reals(), ", ", [&](double value) { return print_real(value, tensor.dtype()); });
  }
  return join(tensor.to_integers(), ", ", [&](int64_t value) {
    return tensor.dtype() == DType::U64 ? std::to_string(static_cast<uint64_t>(value))
                                        : std::to_string(value);
  });
}

std::string print_contents(const Blob& blob, Constants constants) {
  const bool elides = constants == Constants::Elided && blob.size() > most_shown;
  if (elides && blob.size() > most_inspected) return "...";
  const Tensor tensor = blob.load();
  const std::string_view bytes(tensor.data<char>(), tensor.bytes());
  const size_t width = byte_size(tensor.dtype());
  if (!bytes.empty() && bytes.starts_with(bytes.substr(width))) {
    return print_elements(Tensor(tensor.dtype(), {}, tensor.storage()));
  }
  return elides ? "digest " + digest(bytes).substr(0, 12) : print_elements(tensor);
}

/// Prints operators and types, and remembers the symbols that it met.
class Printer : public Fields {
 public:
  explicit Printer(Constants constants) : constants_(constants) {}

  const Dims& symbols() const { return symbols_; }
  /// The text of those that it met, inner ones first.
  const std::string& bodies() const { return bodies_; }

  std::string print(const Graph& graph, std::string_view indent);
  std::string print(Dim dim) {
    for (Dim symbol : variables_of(dim)) {
      if (symbol.is_symbol() && std::ranges::count(symbols_, symbol) == 0) symbols_.push_back(symbol);
    }
    return to_string(dim);
  }
  std::string print(const Dims& dims) {
    return "[" + join(dims, ", ", [&](Dim dim) { return print(dim); }) + "]";
  }
  std::string print(const Type& type) { return std::string(name_of(type.dtype)) + print(type.shape); }
  std::string print(const Op& op) {
    if (const auto* elementwise = op.as<Elementwise>()) return std::string(name_of(elementwise->fn));
    attributes_.clear();
    op.kind().visit(&op, *this);
    return attributes_.empty() ? std::string(op.name()) : format("{}[{}]", op.name(), join(attributes_));
  }

  void operator()(std::string_view name, bool& value) override { add(name, value ? "true" : "false"); }
  void operator()(std::string_view name, int64_t& value) override { add(name, std::to_string(value)); }
  void operator()(std::string_view name, double& value) override { add(name, print_real(value, DType::F64)); }
  void operator()(std::string_view name, Ints& value) override { add(name, to_string(value)); }
  void operator()(std::string_view name, Dim& value) override { add(name, print(value)); }
  void operator()(std::string_view name, Dims& value) override { add(name, print(value)); }
  void operator()(std::string_view name, DType& value) override { add(name, name_of(value)); }
  void operator()(std::string_view name, Blob& value) override {
    add(name, format("{}{}{{{}}}", name_of(value.dtype()), to_string(value.shape()),
                     print_contents(value, constants_)));
  }
  void types(std::string_view name, Types& values) override {
    add(name, "[" + join(values, ", ", [&](const Type& type) { return print(type); }) + "]");
  }
  void body(std::string_view name, Body& value) override {
    if (!value) return;
    std::vector<std::string> outer = std::move(attributes_);
    const std::string statements = print(*value, "  ");
    attributes_ = std::move(outer);
    const std::string label = format("body{}", body_count_++);
    bodies_ += format("body {}\n{}end\n", label, statements);
    add(name, label);
  }
  void choice(std::string_view name, int& index, std::span<const std::string_view> names) override {
    add(name, names[index]);
  }

 private:
  void add(std::string_view name, std::string_view value) {
    attributes_.push_back(format("{}={}", name, value));
  }

  Constants constants_;
  std::vector<std::string> attributes_;
  Dims symbols_;
  std::string bodies_;
  int body_count_ = 0;
};

std::string Printer::print(const Graph& graph, std::string_view indent) {
  std::vector<std::vector<std::string>> labels(graph.node_limit());
  const auto label = [&](Value value) { return labels[value.node().id()][value.index()]; };
  std::string text;

  for (const Port& input : graph.inputs()) {
    labels[input.value.node().id()] = {"%" + spelled(input.name)};
    text += format("{}input {}: {}\n", indent, label(input.value), print(input.value.type()));
  }
  for (const Guard& guard : graph.guards()) {
    text += format("{}guard {} >= 0 {}\n", indent, print(guard.margin), quote(guard.reason));
  }
  int count = 0;
  for (const Node* node : graph.sorted()) {
    if (node->is<Parameter>()) continue;
    for (size_t i = 0; i < node->types().size(); ++i) labels[node->id()].push_back(format("%{}", count++));
    text += format("{}{} = {}", indent, join(labels[node->id()]), print(node->op()));
    if (!node->inputs().empty()) text += format("({})", join(node->inputs(), ", ", label));
    text += " -> " + join(node->types(), ", ", [&](const Type& type) { return print(type); });
    text += node->name().empty() ? "\n" : format("  # {}\n", quote(node->name()));
  }
  for (const Port& output : graph.outputs()) {
    text += format("{}output {} = {}\n", indent, spelled(output.name), label(output.value));
  }
  return text;
}

std::string print_ranges(const Dims& symbols) {
  std::string text;
  for (Dim symbol : symbols) {
    const Interval range = symbol.bounds();
    if (range == Interval{.min = 1}) continue;
    text += format("symbol {} in [{}, {}]\n", to_string(symbol),
                   range.min == Interval().min ? "-inf" : std::to_string(range.min),
                   range.max == Interval().max ? "inf" : std::to_string(range.max));
  }
  return text;
}

}  // namespace

std::string to_string(const Op& op) { return Printer(Constants::Elided).print(op); }

std::string print_graph(const Graph& graph, Constants constants) {
  Printer printer(constants);
  const std::string statements = printer.print(graph, "");
  return print_ranges(printer.symbols()) + printer.bodies() + statements;
}

}  // namespace ferrule
