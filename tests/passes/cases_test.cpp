// Runs the files in cases/. Each holds lines of these kinds, and graphs in the text form:
//
//   with PASS... OPTION...   for the cases that follow; the pass "optimize" is the whole pipeline
//   == a title               starts a case: the graph before
//   =>                       starts what it must become. Without this, it must stay as it is
//
// The second graph may use the first one's values, unless it declares inputs of its own. Where the passes
// must have folded a value to a constant, it gives the formula and names that statement "folded". All three
// graphs are evaluated too, so a wrong expectation fails as a wrong rule does.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "ops/evaluate.hpp"
#include "ops/ops.hpp"
#include "ops/text.hpp"
#include "passes/pipeline.hpp"
#include "support/compare.hpp"
#include "support/inputs.hpp"

namespace ferrule {
namespace {

struct Case {
  std::string name, title, settings;
  std::string before;
  /// `before` without its outputs.
  std::string values;
  std::optional<std::string> after;
};

void PrintTo(const Case& c, std::ostream* stream) {
  *stream << c.title;
}  // NOLINT(readability-identifier-naming)

std::string test_name(const std::filesystem::path& file, const std::string& title) {
  std::string name = file.stem().string() + "_" + title;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

std::vector<Case> read_cases() {
  std::vector<Case> cases;
  std::error_code missing;  // Then GoogleTest reports a suite with no cases.
  const std::filesystem::directory_iterator folder("tests/passes/cases", missing);
  for (const auto& path : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    std::ifstream file(path);
    std::string settings;
    for (std::string line; std::getline(file, line);) {
      if (line.empty() || line.starts_with('#')) continue;
      if (line.starts_with("with ")) {
        settings = line.substr(5);
      } else if (line.starts_with("== ")) {
        cases.push_back({test_name(path, line.substr(3)), line.substr(3), settings});
      } else if (Case& c = cases.at(cases.size() - 1); line == "=>") {
        c.after = "";
      } else if (c.after) {
        *c.after += line + "\n";
      } else {
        c.before += line + "\n";
        if (!line.starts_with("output ")) c.values += line + "\n";
      }
    }
  }
  return cases;
}

PassOptions apply_settings(Graph& graph, const std::string& settings) {
  PassOptions options;
  std::vector<std::string> passes;
  std::istringstream words(settings);
  for (std::string word; words >> word;) {
    if (const auto dtype = parse_dtype(word)) {
      options.precision = dtype;
    } else if (word == "narrow_io") {
      options.narrow_io = true;
    } else if (word == "keeping") {
      options.calibration.wide = {"kept", "also_kept"};
    } else if (word == "fast_math") {
      options.fast_math = true;
    } else if (word == "aligned") {
      options.channel_alignment = 16;
    } else if (word == "convolving") {
      options.types_pooled_by_convolution = {DType::F32, DType::F16};
    } else if (word == "claimed") {
      options.claims = [](const Node&) { return true; };
    } else {
      passes.push_back(word);
    }
  }
  for (const std::string& pass : passes)
    pass == "optimize" ? optimize(graph, options) : run_pass(graph, pass, options);
  return options;
}

Tensor value_of(Value closed) {
  Tensors operands;
  for (const Value operand : closed.node().inputs()) operands.push_back(value_of(operand));
  return evaluate(closed.node().op(), operands).front();
}

bool stands_for_constant(const Node& node) {
  const Node* operand = node.is<Reshape>() ? node.input(0).producer<Constant>() : nullptr;
  return node.is<Constant>() || node.name() == "folded" ||
         (operand && operand->attrs<Constant>().value.is_small());
}

/// Scales and epsilons come from constants of the graph's type, and so are only near the ones written.
bool is_same_op(const Op& actual, const Op& expected) {
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); };
  if (auto const* a = actual.as<Attention>(), *b = expected.as<Attention>(); a && b) {
    return is_near(a->scale, b->scale) && a->causal == b->causal &&
           a->zero_masked_rows == b->zero_masked_rows;
  }
  if (auto const* a = actual.as<Normalize>(), *b = expected.as<Normalize>(); a && b) {
    return is_near(a->epsilon, b->epsilon) && a->axes == b->axes && a->centered == b->centered;
  }
  return actual.key() == expected.key();
}

testing::AssertionResult is_same(Value actual, Value expected) {
  const Node& a = actual.node();
  const Node& e = expected.node();
  if (actual.type() == expected.type() && a.is<Constant>() && stands_for_constant(e)) {
    return is_close(value_of(actual), value_of(expected));
  }
  if (actual.type() != expected.type() || e.name() == "folded" || !is_same_op(a.op(), e.op()) ||
      a.inputs().size() != e.inputs().size() || (a.is<Parameter>() && a.name() != e.name())) {
    return testing::AssertionFailure()
           << "found " << to_string(a.op()) << " -> " << to_string(actual.type()) << " for "
           << to_string(e.op()) << " -> " << to_string(expected.type());
  }
  for (size_t i = 0; i < a.inputs().size(); ++i) {
    if (auto same = is_same(a.input(i), e.input(i)); !same) return same;
  }
  return testing::AssertionSuccess();
}

Tensors run_as(const Graph& graph, Tensors inputs, const Graph& original) {
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i].cast(graph.inputs()[i].value.dtype());
  Tensors outputs = evaluate(graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = outputs[i].cast(original.outputs()[i].value.dtype());
  return outputs;
}

class Passes : public testing::TestWithParam<Case> {};

TEST_P(Passes, Rewrite) {
  const Case& c = GetParam();
  const Graph before = parse_graph(c.before);
  const Graph expected = parse_graph(!c.after                         ? c.before
                                     : c.after->starts_with("input ") ? *c.after
                                                                      : c.values + *c.after);
  Graph actual = before.clone();
  const PassOptions options = apply_settings(actual, c.settings);

  ASSERT_EQ(actual.outputs().size(), expected.outputs().size());
  for (size_t i = 0; i < actual.outputs().size(); ++i) {
    EXPECT_TRUE(is_same(actual.outputs()[i].value, expected.outputs()[i].value)) << print_graph(actual);
  }
  const auto tolerance = options.precision ? std::optional(tolerance_for(*options.precision)) : std::nullopt;
  const Tensors inputs = random_inputs(before);
  const Tensors wanted = evaluate(before, inputs);
  EXPECT_TRUE(is_close(run_as(actual, inputs, before), wanted, tolerance));
  EXPECT_TRUE(is_close(run_as(expected, inputs, before), wanted, tolerance)) << "the expectation is wrong";
}

INSTANTIATE_TEST_SUITE_P(Cases, Passes, testing::ValuesIn(read_cases()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace ferrule
