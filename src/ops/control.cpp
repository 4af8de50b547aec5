#include "ops/control.hpp"

#include <algorithm>

#include "ops/infer.hpp"

namespace ferrule {
namespace {

bool is_among(Dim size, const Dims& symbols) { return std::ranges::count(symbols, size) > 0; }

void check_symbols(const Dims& symbols) {
  if (!std::ranges::all_of(symbols, &Dim::is_symbol)) fail("{} must be symbols", to_string(symbols));
}

/// `actual` may differ from `declared` only in sizes that the operator defines.
void check_fits(std::string_view what, const Type& actual, const Type& declared, const Dims& defines = {}) {
  const auto fits = [&](Dim size, Dim wanted) { return size == wanted || is_among(wanted, defines); };
  if (actual.dtype != declared.dtype || !std::ranges::equal(actual.shape, declared.shape, fits))
    fail("{} is {} but must be {}", what, to_string(actual), to_string(declared));
}

void check_body(const Body& body, const Types& results) {
  if (!body) fail("the operator needs a body");
  if (results.empty()) fail("the operator needs a result");
  if (body->outputs().size() != results.size())
    fail("a body has {} outputs but there are {} results", body->outputs().size(), results.size());
}

Types infer_control(const ReadSizes& op, const Types& inputs) {
  check_operand_count(ReadSizes::kind.name, inputs.size(), 1, 1);
  check_symbols(op.symbols);
  if (inputs[0].dtype != DType::I64 || inputs[0].size() != std::ssize(op.symbols))
    fail("{} cannot be read from {}", to_string(op.symbols), to_string(inputs[0]));
  return {{DType::I64, {0}}};
}

Types infer_control(const If& op, const Types& inputs) {
  check_symbols(op.defines);
  Types wanted;
  for (const Body& body : {op.then_body, op.else_body}) {
    check_body(body, op.results);
    for (const Port& input : body->inputs()) wanted.push_back(input.value.type());
    for (size_t i = 0; i < op.results.size(); ++i)
      check_fits("a branch's output", body->outputs()[i].value.type(), op.results[i], op.defines);
  }
  check_operand_count(If::kind.name, inputs.size(), wanted.size(), wanted.size());
  for (size_t i = 0; i < inputs.size(); ++i) check_fits("an operand", inputs[i], wanted[i]);
  return op.results;
}

Types infer_control(const Loop& op, const Types& inputs) {
  check_symbols(op.defines);
  check_body(op.body, op.results);
  const std::vector<Port>& ports = op.body->inputs();
  check_operand_count(Loop::kind.name, inputs.size(), ports.size(), ports.size());
  if (op.carried < int{op.conditional} || op.carried > std::min(std::ssize(inputs), std::ssize(op.results)))
    fail("the loop cannot carry {} values", op.carried);
  if (op.conditional) check_fits("the condition", op.results[0], {DType::Bool, {}});
  if (known_le(op.trips, -1)) fail("the loop cannot run {} times", to_string(op.trips));

  for (int i = 0; i < std::ssize(inputs); ++i) {
    check_fits("an operand", inputs[i], ports[i].value.type(), i < op.carried ? op.defines : Dims());
    if (i < op.carried) check_fits("a carried input", ports[i].value.type(), op.results[i]);
  }
  for (int i = 0; i < std::ssize(op.results); ++i) {
    Type output = op.body->outputs()[i].value.type();
    if (i >= op.carried) output.shape.insert(output.shape.begin(), op.conditional ? -1 : op.trips);
    check_fits("the body's output", output, op.results[i], op.defines);
  }
  return op.results;
}

template <class Attributes, Dims Attributes::*Defined>
constexpr OpKind define(std::string_view name) {
  return {
      .name = name,
      .visit =
          [](const Op* from, Fields& fields) {
            Attributes attributes = from ? *from->as<Attributes>() : Attributes{};
            attributes.fields(fields);
            return Op(std::move(attributes));
          },
      .infer = [](const Op& op, const Types& inputs) { return infer_control(*op.as<Attributes>(), inputs); },
      .defines = [](const Op& op) { return op.as<Attributes>()->*Defined; }};
}

}  // namespace

constinit const OpKind ReadSizes::kind = define<ReadSizes, &ReadSizes::symbols>("read_sizes");
constinit const OpKind If::kind = define<If, &If::defines>("if");
constinit const OpKind Loop::kind = define<Loop, &Loop::defines>("loop");

std::vector<Body> bodies_of(const Op& op) {
  if (const auto* choice = op.as<If>()) return {choice->then_body, choice->else_body};
  if (const auto* loop = op.as<Loop>()) return {loop->body};
  return {};
}

void define_sizes(const ReadSizes& op, const Ints& values, Bindings& bindings) {
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [low, high] = op.symbols[i].bounds();
    if (values[i] < low || values[i] > high) {
      fail<RunError>("a computed size is {}, but must be at {} {}", values[i],
                     values[i] < low ? "least" : "most", values[i] < low ? low : high);
    }
    bindings[op.symbols[i].symbol_name()] = values[i];
  }
}

void define_sizes(const Dims& defines, const Dims& declared, const Shape& actual, Bindings& bindings) {
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    if (is_among(declared[axis], defines)) bindings[declared[axis].symbol_name()] = actual[axis];
  }
}

void check_stackable(const Shape& earlier, const Shape& next) {
  if (earlier == next) return;
  fail<RunError>("a scan output is {} in one iteration and {} in the next, so it cannot be stacked",
                 to_string(earlier), to_string(next));
}

Shape empty_stack(const Loop& op, const Type& result, const Bindings& bindings) {
  Shape shape;
  for (const Dim size : result.shape)
    shape.push_back(is_among(size, op.defines) ? 0 : size.evaluate(bindings));
  return shape;
}

}  // namespace ferrule
