#include <algorithm>
#include <cmath>
#include <set>

#include "cli/report/markup.hpp"

namespace ferrule::cli {
namespace {

/// Maps values to [0, 1].
struct Axis {
  double low, high;
  bool is_logarithmic = false;

  double operator()(double value) const {
    return is_logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  }

  /// Round values, few enough for a telephone's width.
  std::vector<double> ticks(double least_step = 0) const {
    constexpr double most_steps = 5;
    std::vector<double> values;
    const double from = is_logarithmic ? std::log10(low) : low, to = is_logarithmic ? std::log10(high) : high;
    const double rough = std::max((to - from) / most_steps, is_logarithmic ? 1 : least_step);
    const double decade = std::pow(10, std::floor(std::log10(rough))), rest = rough / decade;
    const double step = decade * (rest <= 1 ? 1 : rest <= 2 ? 2 : rest <= 5 ? 5 : 10);
    constexpr double rounding = 1e-9;
    for (int64_t i = std::llround(std::ceil(from / step - rounding)); double(i) <= to / step + rounding; ++i)
      values.push_back(is_logarithmic ? std::pow(10, double(i) * step) : double(i) * step);
    return values;
  }
};

/// Whole decades, with some room beyond the values.
Axis decades_around(const std::vector<double>& values) {
  const auto [least, most] = std::ranges::minmax(values);
  return {std::pow(10, std::floor(std::log10(least / 1.2))), std::pow(10, std::ceil(std::log10(most * 1.2))),
          true};
}

struct TimeUnit {
  const char* name;
  double per_ms;
};

TimeUnit unit_for(double ms) { return ms < 1 ? TimeUnit{"µs", 1000} : TimeUnit{"ms", 1}; }

class Chart {
 public:
  Chart(const Axis& x, const Axis& y) : x_(x), y_(y) {}

  void add_grid(std::string_view x_title, std::string_view y_title, double least_x_step,
                double least_y_step) {
    for (const double y : y_.ticks(least_y_step)) {
      add_line("grid", x_.low, y, x_.high, y);
      svg_ += format(R"(<text x="0" y="{}" dx="-8" dy="4" text-anchor="end">{:g}</text>)", down(y), y);
    }
    for (const double x : x_.ticks(least_x_step)) {
      if (x_.is_logarithmic) add_line("grid", x, y_.low, x, y_.high);
      svg_ += format(R"(<text x="{}" y="100%" dy="18" text-anchor="middle">{:g}</text>)", across(x), x);
    }
    svg_ += format(R"(<text x="50%" y="100%" dy="38" text-anchor="middle">{}</text>)", x_title);
    svg_ += format(R"(<text x="0" y="0" dx="-44" dy="-16">{}</text>)", y_title);
  }

  void add_line(std::string_view css_class, double x1, double y1, double x2, double y2) {
    svg_ += format(R"(<line class="{}" x1="{}" y1="{}" x2="{}" y2="{}"/>)", css_class, across(x1), down(y1),
                   across(x2), down(y2));
  }

  /// It runs toward the middle of the chart.
  void add_label(double x, double y, int pixels_down, std::string_view text) {
    const bool is_right = x_(x) > 0.6;
    svg_ += format(R"(<text class="label" x="{}" y="{}" dx="{}" dy="{}" text-anchor="{}">{}</text>)",
                   across(x), down(y), is_right ? -6 : 6, pixels_down, is_right ? "end" : "start", text);
  }

  std::string bar(std::string_view css_class, double from, double to, double height,
                  std::string_view hint) const {
    return format(R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}"><title>{}</title></rect>)",
                  css_class, across(from), down(height), percent(x_(to) - x_(from)), percent(y_(height)),
                  hint);
  }

  std::string dot(std::string_view css_class, double x, double y, double radius,
                  std::string_view hint) const {
    return format(R"(<circle class="{}" cx="{}" cy="{}" r="{:.1f}"><title>{}</title></circle>)", css_class,
                  across(x), down(y), radius, hint);
  }

  void add(std::string_view mark) { svg_ += mark; }
  void add_step(size_t step, std::string_view mark) {
    svg_ += format("<a href=\"#step{}\">{}</a>\n", step, mark);
  }

  std::string html(std::string_view css_class, std::string_view description) const {
    return format("<div class=\"chart {}\"><svg aria-label=\"{}\">{}</svg></div>\n", css_class, description,
                  svg_);
  }

 private:
  static std::string percent(double share) { return format("{:.3f}%", 100 * share); }
  std::string across(double x) const { return percent(x_(x)); }
  std::string down(double y) const { return percent(1 - y_(y)); }

  Axis x_, y_;
  std::string svg_;
};

std::string hint_of(const Profile& profile, size_t position) {
  const StepProfile& step = profile.steps[position];
  return format("@{} {}: {}, {} TFLOP/s, {} GB/s", position, escaped(step.group), duration(step.ms),
                figure(teraflops(step.work, step.ms)), figure(gigabytes_per_second(step.work, step.ms)));
}

}  // namespace

std::string latency_chart(const Profile& profile) {
  const Statistics& total = profile.total;
  const TimeUnit unit = unit_for(total.median);
  // One stalled run would squeeze all the others into a single bar.
  const double fence = std::max(total.p90 + 3 * (total.median - total.min), 1.02 * total.min);
  Samples shown = profile.runs;
  const size_t left_out = std::erase_if(shown, [&](double ms) { return ms > fence; });
  const double slowest = std::ranges::max(shown);
  const double margin = std::max({(slowest - total.min) / 50, slowest / 1000, 1e-6});
  const Axis x = {(total.min - margin) * unit.per_ms, (slowest + margin) * unit.per_ms};

  std::vector<size_t> bins(std::clamp<size_t>(std::lround(3 * std::sqrt(shown.size())), 9, 60));
  const auto bin_count = static_cast<double>(bins.size());
  for (const double ms : shown) ++bins[static_cast<size_t>(x(ms * unit.per_ms) * bin_count)];
  const Axis y = {0, 1.25 * static_cast<double>(std::ranges::max(bins))};

  Chart chart(x, y);
  chart.add_grid(format("Time of a run ({})", unit.name), "Runs", 0, 1);
  const double width = (x.high - x.low) / bin_count;
  for (size_t i = 0; i < bins.size(); ++i) {
    const double from = x.low + static_cast<double>(i) * width;
    const std::string hint =
        format("{} from {:.4g} to {:.4g} {}", counted(bins[i], "run"), from, from + width, unit.name);
    if (bins[i] > 0)
      chart.add(chart.bar("runs", from + width / 20, from + width * 19 / 20, double(bins[i]), hint));
  }
  const auto mark = [&](std::string_view name, double ms, int pixels_down) {
    if (ms > slowest) return;
    chart.add_line("mark", ms * unit.per_ms, 0, ms * unit.per_ms, y.high);
    chart.add_label(ms * unit.per_ms, y.high, pixels_down, format("{} {}", name, duration(ms)));
  };
  mark("median", total.median, 10);
  if (total.p99 > total.median) mark("99%", total.p99, 26);
  return chart.html("", "A histogram of the runs' times") +
         (left_out == 0 ? ""
                        : format("<p class=\"note\">Off the chart: {} of up to {}.</p>",
                                 counted(left_out, "slower run"), duration(total.max)));
}

std::string step_chart(const Profile& profile) {
  const double slowest = std::max(profile.steps[slowest_first(profile)[0]].ms, 1e-6);
  const TimeUnit unit = unit_for(slowest);
  const auto count = static_cast<double>(profile.steps.size());
  Chart chart({-0.5, count - 0.5}, {0, 1.05 * slowest * unit.per_ms});
  chart.add_grid("Step, in the order of a run", unit.name, 1, 0);
  // Gaps narrower than a pixel would only make the bars pale.
  const bool is_dense = count > 150;
  const double half = is_dense ? 0.5 : std::min(0.42, count / 20);
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const StepProfile& step = profile.steps[i];
    const auto at = static_cast<double>(i);
    chart.add_step(i, chart.bar(kind_of(step).css_class, at - half, at + half, step.ms * unit.per_ms,
                                hint_of(profile, i)));
  }
  return chart.html(is_dense ? "dense" : "", "The time of each step");
}

std::string roofline_chart(const Profile& profile) {
  // The small dots are drawn last, on top.
  std::vector<size_t> drawn = slowest_first(profile);
  const size_t left_out = std::erase_if(
      drawn, [&](size_t step) { return teraflops(profile.steps[step].work, profile.steps[step].ms) == 0; });
  if (drawn.empty()) return "<p class=\"note\">No step does any arithmetic.</p>";

  std::vector<double> xs, ys;
  std::set<double> peaks;
  for (const size_t i : drawn) {
    const StepProfile& step = profile.steps[i];
    xs.push_back(step.work.operations / step.work.bytes);
    ys.push_back(teraflops(step.work, step.ms));
    if (profile.roofline) peaks.insert(step.peak_rate);
  }
  // The memory's roof is this many TFLOP/s for each operation on a byte.
  const double slope = profile.roofline ? teraflops({.operations = profile.roofline->bytes_per_ms}, 1) : 0;
  for (const double peak : peaks) {
    ys.push_back(teraflops({.operations = peak}, 1));
    xs.push_back(ys.back() / slope);
  }
  const Axis x = decades_around(xs), y = decades_around(ys);

  Chart chart(x, y);
  chart.add_grid("Operations for each byte", "TFLOP/s", 0, 0);
  if (profile.roofline) {
    const double start = std::max(x.low, y.low / slope);
    chart.add_line("roof", start, start * slope, xs.back(), ys.back());
  }
  for (size_t i = drawn.size(); i < xs.size(); ++i) {
    chart.add_line("roof", xs[i], ys[i], x.high, ys[i]);
    chart.add_label(x.high, ys[i], -7, figure(ys[i]) + " TFLOP/s");
  }
  for (size_t i = 0; i < drawn.size(); ++i) {
    const StepProfile& step = profile.steps[drawn[i]];
    const double radius = std::clamp(30 * std::sqrt(step.ms / profile.steps_ms), 3.0, 16.0);
    chart.add_step(drawn[i],
                   chart.dot(kind_of(step).css_class, xs[i], ys[i], radius, hint_of(profile, drawn[i])));
  }
  return chart.html("tall", "Each step's rate of arithmetic against its operations for each byte") +
         (left_out == 0 ? ""
                        : format("<p class=\"note\">Off the chart: {} with no arithmetic to count.</p>",
                                 counted(left_out, "step")));
}

}  // namespace ferrule::cli
