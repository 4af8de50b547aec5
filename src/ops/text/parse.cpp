#include <algorithm>

#include "base/spelling.hpp"
#include "ops/builder.hpp"
#include "ops/text.hpp"
#include "ops/text/literals.hpp"

namespace ferrule {
namespace {

template <class List>
void default_to(List& list, int rank, int64_t value) {
  if (list.empty()) list.assign(std::max(rank, 0), value);
}

template <class Attributes>
Op with_window_defaults(Attributes op, int rank) {
  default_to(op.window.strides, rank - 2, 1);
  default_to(op.window.dilations, rank - 2, 1);
  default_to(op.window.pad_before, rank - 2, 0);
  default_to(op.window.pad_after, rank - 2, 0);
  return op;
}

/// Fills in the lists that were left out, now that the operand's rank is known.
Op with_defaults(const Op& op, int rank) {
  if (const auto* conv = op.as<Conv>()) return with_window_defaults(*conv, rank);
  if (const auto* conv = op.as<ConvTranspose>()) return with_window_defaults(*conv, rank);
  if (const auto* pool = op.as<WindowReduce>()) return with_window_defaults(*pool, rank);
  if (op.as<Slice>()) {
    Slice slice = *op.as<Slice>();
    default_to(slice.starts, rank, 0);
    default_to(slice.steps, rank, 1);
    return slice;
  }
  if (op.as<Pad>()) {
    Pad pad = *op.as<Pad>();
    default_to(pad.before, rank, 0);
    default_to(pad.after, rank, 0);
    return pad;
  }
  return op;
}

class Parser {
 public:
  Parser(Tokens& tokens, LiteralReader& read, bool is_body)
      : tokens_(tokens), read_(read), is_body_(is_body) {}

  Graph parse() && {
    while (true) {
      const bool has_statement = tokens_.next_statement();
      if (!has_statement && is_body_) fail("a body has no end");
      if (!has_statement || (is_body_ && tokens_.accept("end"))) break;
      builder_.set_node_name(tokens_.node_name());
      statement();
      tokens_.take(Token::Kind::End, "the end of the statement");
    }
    graph_.remove_dead();
    return std::move(graph_);
  }

 private:
  void statement() {
    if (tokens_.sees("%")) return assignment();
    if (tokens_.accept("symbol")) return read_.declare_symbol();
    if (tokens_.accept("input")) return input();
    if (tokens_.accept("guard")) return guard();
    if (!is_body_ && tokens_.accept("body")) return body();
    if (!tokens_.accept("output")) tokens_.fail_expecting("input, output, symbol, guard or a %value");
    std::string name = tokens_.take_name("the output's name");
    tokens_.expect("=");
    graph_.add_output(std::move(name), typed_expression(1)[0]);
  }

  void input() {
    std::string name = tokens_.peek(1).text;
    const std::string defined = label();
    tokens_.expect(":");
    define(defined, graph_.add_input(std::move(name), read_.type()));
  }

  void body() {
    const std::string name = tokens_.take_name("a body's name");
    tokens_.take(Token::Kind::End, "the end of the statement");
    read_.declare_body(name, std::make_shared<Graph>(Parser(tokens_, read_, true).parse()));
  }

  void guard() {
    const Dim left = read_.dim();
    tokens_.expect(">=");
    const Dim margin = left - read_.dim();
    const bool has_reason = tokens_.peek().kind == Token::Kind::Quoted;
    graph_.assume(margin,
                  has_reason ? tokens_.take_name("a reason") : to_string(margin) + " must not be negative");
  }

  void assignment() {
    std::vector<std::string> labels;
    tokens_.list("=", [&] { labels.push_back(label()); });
    const Values results = typed_expression(labels.size());
    for (size_t i = 0; i < labels.size(); ++i) define(labels[i], results[i]);
  }

  /// As it is printed, so that an input named "0" is not the first result.
  std::string label() {
    tokens_.expect("%");
    if (tokens_.peek().kind == Token::Kind::Number) return "%" + tokens_.take(Token::Kind::Number, "a name");
    const std::string name = tokens_.take_name("a value's name");
    return "%" + (is_word(name) ? name : quote(name));
  }

  void define(const std::string& label, Value value) {
    if (!values_.emplace(label, value).second) fail("{} is defined twice", label);
  }

  Values typed_expression(size_t count) {
    Values results = expression();
    if (results.size() != count) fail("{} results are named but there are {}", count, results.size());
    if (!tokens_.accept("->")) return results;
    for (Value result : results) {
      if (result != results[0]) tokens_.expect(",");
      const Type stated = read_.type();
      if (stated != result.type())
        fail("the result is {}, not {}", to_string(result.type()), to_string(stated));
    }
    return results;
  }

  Values expression() {
    if (tokens_.sees("%")) {
      const std::string name = label();
      if (!values_.contains(name)) fail("{} is not defined", name);
      return {values_.at(name)};
    }
    if (parse_dtype(tokens_.peek().text)) return {builder_.constant(read_.tensor())};
    Op op = operation();
    const Values inputs = operands();
    if (const auto* elementwise = op.as<Elementwise>()) return {builder_.apply(elementwise->fn, inputs)};
    if (!inputs.empty()) op = with_defaults(op, inputs[0].rank());
    return graph_.add(op, inputs, builder_.node_name()).outputs();
  }

  Op operation() {
    const std::string name = tokens_.take(Token::Kind::Word, "a value or an operator");
    const auto fn = std::ranges::find(fn_names(), name);
    if (fn != fn_names().end()) return Elementwise{static_cast<Fn>(fn - fn_names().begin())};
    std::vector<std::string> known(fn_names().begin(), fn_names().end());
    for (const OpKind* kind : all_ops()) {
      if (kind->name == name) return read_.attributes(*kind);
      known.emplace_back(kind->name);
    }
    fail("there is no operator {}{}", quote(name), did_you_mean(name, known));
  }

  /// A bare number takes the element type of the last operand that has one.
  Values operands() {
    Values values;
    std::map<size_t, std::string> numbers;
    std::optional<DType> dtype;
    const auto operand = [&] {
      if (read_.sees_number()) {
        numbers[values.size()] = read_.number();
        values.emplace_back();
      } else {
        dtype = values.emplace_back(typed_expression(1)[0]).dtype();
      }
    };
    if (tokens_.accept("(")) tokens_.list(")", operand);
    for (const auto& [place, number] : numbers) {
      if (!dtype) fail("{0} has no type here; write f32[]{{{0}}}, for example", number);
      values[place] = builder_.constant(tensor_from_numbers(*dtype, {}, {number}));
    }
    return values;
  }

  Tokens& tokens_;
  LiteralReader& read_;
  bool is_body_;
  Graph graph_;
  Builder builder_{graph_};
  std::map<std::string, Value> values_;
};

}  // namespace

Graph parse_graph(std::string_view text) {
  Tokens tokens(text);
  LiteralReader read(tokens);
  try {
    return Parser(tokens, read, false).parse();
  } catch (const InputError& error) {
    fail("line {}: {}", tokens.line(), error.what());
  }
}

}  // namespace ferrule
