#include "import/onnx/operators/einsum.hpp"

#include <algorithm>

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {
namespace {

/// One character for each axis. Those under an ellipsis are numbered from the last, below all letters.
using Labels = std::string;

struct Term {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels among(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

Ints axes_of(const Term& term, const Labels& labels) {
  Ints axes;
  for (char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

Labels ellipsis_labels(int64_t count) {
  Labels labels;
  for (; count > 0; --count) labels += static_cast<char>(count);
  return labels;
}

/// An ellipsis stands for `hidden` axes.
Labels parse_labels(std::string text, int64_t hidden) {
  const size_t dots = text.find("...");
  if (dots != Labels::npos) text.erase(dots, 3);
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(text, is_letter))
    fail("the equation has a term that is not letters and one \"...\"");
  return dots == Labels::npos ? text : text.insert(dots, ellipsis_labels(hidden));
}

std::vector<Term> parse_terms(const std::string& text, const Values& operands) {
  const auto count = static_cast<size_t>(std::ranges::count(text, ',')) + 1;
  if (count != operands.size()) fail("the equation has {} terms for {} inputs", count, operands.size());
  std::vector<Term> terms;
  size_t start = 0;
  for (Value operand : operands) {
    const std::string term = text.substr(start, text.find(',', start) - start);
    start += term.size() + 1;
    terms.push_back({operand, parse_labels(term, operand.rank() - std::ssize(term) + 3)});
    if (std::ssize(terms.back().labels) != operand.rank()) {
      fail("the term {} does not fit {}", quote(term), to_string(operand.type()));
    }
  }
  return terms;
}

Labels parse_result(const std::optional<std::string>& text, const Labels& all) {
  int64_t hidden = 0;
  while (has(all, static_cast<char>(hidden + 1))) ++hidden;
  if (!text) {
    Labels once = without(all, ellipsis_labels(hidden));
    std::ranges::sort(once);
    for (size_t i; (i = std::ranges::adjacent_find(once) - once.begin()) < once.size();) {
      std::erase(once, char{once[i]});
    }
    return ellipsis_labels(hidden) + once;
  }
  Labels result = parse_labels(*text, hidden);
  for (char label : result) {
    if (!has(all, label) || std::ranges::count(result, label) > 1) {
      fail("the result {} must name axes of the inputs, each once", quote(*text));
    }
  }
  return result;
}

/// Keeps the diagonal of axes that share a label.
Term diagonal(Builder& b, Term term) {
  Term distinct;
  Dims shape;
  for (int axis = 0; axis < term.value.rank(); ++axis) {
    const char label = term.labels[axis];
    b.assume_equal(term.value.dim(axis), term.value.shape()[term.labels.find(label)]);
    if (has(distinct.labels, label)) continue;
    distinct.labels += label;
    shape.push_back(term.value.dim(axis));
  }
  if (distinct.labels == term.labels) return term;
  Values coordinates;
  for (int64_t axis : axes_of(distinct, term.labels)) coordinates.push_back(b.iota(shape, axis));
  distinct.value = b.gather(term.value, 0, coordinates);
  return distinct;
}

Term summed_except(Builder& b, const Term& term, const Labels& kept) {
  const Ints axes = axes_of(term, without(term.labels, kept));
  if (axes.empty()) return term;
  return {remove_axes(b, b.reduce(ReduceKind::Sum, term.value, axes), axes), among(term.labels, kept)};
}

/// Drops each axis of size 1 that broadcasts against `other`.
Term unbroadcast(Builder& b, const Term& term, const Term& other) {
  Labels dropped = among(term.labels, other.labels);
  std::erase_if(dropped, [&](char label) {
    return term.value.shape()[term.labels.find(label)] != 1 ||
           other.value.shape()[other.labels.find(label)] == 1;
  });
  return {remove_axes(b, term.value, axes_of(term, dropped)), without(term.labels, dropped)};
}

Term multiply(Builder& b, Term left, Term right, const Labels& kept) {
  left = unbroadcast(b, left, right);
  right = unbroadcast(b, right, left);
  left = summed_except(b, left, right.labels + kept);
  right = summed_except(b, right, left.labels + kept);
  const Labels shared = among(left.labels, right.labels);
  const Labels batch = among(shared, kept), inner = without(shared, kept);
  const Labels rows = without(left.labels, shared), columns = without(right.labels, shared);
  const auto sizes = [](const Term& term, const Labels& labels) {
    return permuted(term.value.shape(), axes_of(term, labels));
  };
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    const Dims shape = joined(sizes(term, batch), {product(sizes(term, down)), product(sizes(term, across))});
    return b.reshape(b.transpose(term.value, axes_of(term, batch + down + across)), shape);
  };
  for (char label : inner) b.assume_equal(sizes(left, {label})[0], sizes(right, {label})[0]);
  const Value first = matrices(left, rows, inner), second = matrices(right, inner, columns);
  const Value result = inner.empty() ? b.mul(first, second) : b.matmul(first, second);
  return {b.reshape(result, joined(sizes(left, batch + rows), sizes(right, columns))),
          batch + rows + columns};
}

}  // namespace

Value einsum(Builder& b, std::string_view equation, const Values& operands) {
  constexpr size_t max_operands = 64;
  if (operands.size() > max_operands) fail("there are more than {} inputs, which is the limit", max_operands);
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::vector<Term> terms = parse_terms(text.substr(0, arrow), operands);
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  const Labels result = parse_result(
      arrow == Labels::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), labels_from(0));
  Term total = diagonal(b, terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    total = multiply(b, total, diagonal(b, terms[i]), result + labels_from(i + 1));
  }
  total = summed_except(b, total, result);
  return b.transpose(total.value, axes_of(total, result));
}

}  // namespace ferrule::onnx
