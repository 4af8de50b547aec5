#include "cli/compare.hpp"

#include <algorithm>
#include <cmath>

#include "cli/output.hpp"

namespace ferrule::cli {
namespace {

/// Doubles cannot tell neighbouring 64-bit integers apart, so integers are subtracted as they are.
std::vector<double> integer_errors(const Tensor& expected, const Tensor& actual) {
  const Ints a = expected.to_integers();
  const Ints b = actual.to_integers();
  std::vector<double> errors(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    const auto x = static_cast<uint64_t>(a[i]);
    const auto y = static_cast<uint64_t>(b[i]);
    const bool less = expected.dtype() == DType::U64 ? x < y : a[i] < b[i];
    errors[i] = static_cast<double>(less ? y - x : x - y);
  }
  return errors;
}

}  // namespace

Difference compare(const Tensor& expected, const Tensor& actual, std::optional<ElementTolerance> tolerance) {
  const std::vector<double> want = expected.to_reals();
  const std::vector<double> got = actual.to_reals();
  const bool integral = !is_float(expected.dtype());
  std::vector<double> errors = integral ? integer_errors(expected, actual) : std::vector<double>(want.size());
  Difference difference;
  double magnitude = std::numeric_limits<double>::min();
  for (int64_t i = 0; i < expected.size(); ++i) {
    difference.all_zero = difference.all_zero && got[i] == 0;
    if (std::isfinite(want[i]) && std::isfinite(got[i])) {
      if (!integral) errors[i] = std::abs(got[i] - want[i]);
      magnitude = std::max({magnitude, std::abs(want[i]), std::abs(got[i])});
      if (errors[i] > errors[difference.largest_at]) difference.largest_at = i;
      if (tolerance && errors[i] > tolerance->atol + tolerance->rtol * std::abs(want[i]))
        difference.mismatches.add(i);
    } else if (want[i] == got[i] || (std::isnan(want[i]) && std::isnan(got[i]))) {
      difference.equally_not_finite.add(i);
    } else {
      difference.not_finite.add(i);
      difference.mismatches.add(i);
    }
  }
  const int64_t finite = expected.size() - difference.equally_not_finite.count - difference.not_finite.count;
  if (finite == 0) return difference;
  double squares = 0;
  for (double error : errors) squares += (error / magnitude) * (error / magnitude);
  difference.rms = std::sqrt(squares / static_cast<double>(finite));
  difference.largest = errors[difference.largest_at];
  return difference;
}

std::string describe_place(const Tensor& expected, const Tensor& actual, int64_t position) {
  Ints place = dense_strides(expected.shape());
  for (int axis = 0; axis < expected.rank(); ++axis)
    place[axis] = position / place[axis] % expected.shape()[axis];
  return format("at {} expected {}, got {}", to_string(place), element_text(expected, position),
                element_text(actual, position));
}

}  // namespace ferrule::cli
