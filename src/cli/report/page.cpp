#include <algorithm>

#include "base/embedded_file.hpp"
#include "cli/report/markup.hpp"
#include "cli/report/report.hpp"

namespace ferrule::cli {

/// The style sheet.
std::span<const EmbeddedFile> page_files();

namespace {

std::string tile(std::string_view name, std::string_view value, std::string_view note) {
  return format("<div><dt>{}</dt><dd><b>{}</b>{}</dd></div>\n", name, value, note);
}

std::string headline(const Profile& p) {
  const double ms = p.total.trimmed;
  std::string tiles =
      tile("Total time", duration(ms), "99% within " + duration(p.total.p99)) +
      tile("Inferences", figure(p.rate) + " /s", format("at batch {}", p.batch)) +
      tile("Arithmetic", amount(p.work.operations / ms * 1000, "FLOP/s"),
           amount(p.work.operations, "FLOP") + " a run") +
      tile("Memory traffic", amount(p.work.bytes / ms * 1000, "B/s"), amount(p.work.bytes, "B") + " a run");
  if (p.roofline)
    tiles += tile("Floor", duration(p.floor_ms), figure(100 * p.floor_ms / ms) + "% of the total");
  tiles += tile("Kernels", std::to_string(p.kernels), "in " + counted(p.steps.size(), "step"));
  return format("<dl class=\"tiles\">\n{}</dl>\n{}", tiles,
                p.has_uncounted_bodies
                    ? "<p class=\"note\">The bodies of <code>if</code> and <code>loop</code> "
                      "count in the times, but not in the work or the kernels.</p>"
                    : "");
}

std::string legend(const Profile& p) {
  std::vector<std::pair<StepKind, double>> kinds;
  for (const size_t step : slowest_first(p)) {
    const StepKind kind = kind_of(p.steps[step]);
    auto known = std::ranges::find(kinds, kind, &std::pair<StepKind, double>::first);
    if (known == kinds.end()) known = kinds.insert(known, {kind, 0});
    known->second += p.steps[step].ms;
  }
  return format("<ul class=\"legend\">{}</ul>\n", join(kinds, "", [&](const auto& kind) {
                  return format(R"(<li class="{}">{} <span>{:.0f}%</span></li>)", kind.first.css_class,
                                kind.first.title, 100 * kind.second / p.steps_ms);
                }));
}

/// The longest bar of a table fills its cell.
std::string time_cells(const Profile& p, const StepProfile& coloured_as, double ms, double longest_ms) {
  return format(R"(<td>{}</td><td>{:.1f}%</td><td class="bar"><i class="{}" style="width:{:.1f}%"></i></td>)",
                duration(ms), 100 * ms / p.steps_ms, kind_of(coloured_as).css_class, 100 * ms / longest_ms);
}

std::string rate_cells(const Profile& p, const Work& work, double ms, double floor_ms) {
  const auto cell = [](bool applies, const std::string& text) {
    return format("<td>{}</td>", applies ? text : "–");
  };
  return cell(work.operations > 0, figure(teraflops(work, ms))) +
         cell(work.bytes > 0, figure(gigabytes_per_second(work, ms))) +
         cell(p.roofline && work.bytes > 0 && ms > 0, format("{:.0f}%", 100 * floor_ms / ms));
}

/// Rows beyond the first few are folded away. A browser unfolds them to follow a link.
std::string table(std::string_view first_column, const std::vector<std::string>& rows, size_t few) {
  const auto part = [&](std::span<const std::string> some) {
    return format(
        "<table><thead><tr><th>{}</th><th>Time</th><th>Share</th><th class=\"bar\"></th><th>TFLOP/s</th>"
        "<th>GB/s</th><th>Of peak</th></tr></thead><tbody>\n{}\n</tbody></table>\n",
        first_column, join(some, "\n"));
  };
  if (rows.size() <= few + few / 2) return part(rows);
  return format("{}<details><summary>{}</summary>{}</details>\n", part(std::span(rows).first(few)),
                counted(rows.size() - few, "more row"), part(std::span(rows).subspan(few)));
}

std::string group_table(const Profile& p) {
  std::vector<std::string> rows;
  for (const GroupProfile& group : p.groups) {
    const StepProfile& member = *std::ranges::find(p.steps, group.name, &StepProfile::group);
    rows.push_back(format("<tr><td><b>{}</b> <span>× {}</span></td>{}{}</tr>", escaped(group.name),
                          group.count, time_cells(p, member, group.ms, p.groups[0].ms),
                          rate_cells(p, group.work, group.ms, group.floor_ms)));
  }
  return table("Group", rows, 10);
}

std::string step_table(const Profile& p) {
  const std::vector<size_t> order = slowest_first(p);
  std::vector<std::string> rows;
  for (const size_t i : order) {
    const StepProfile& step = p.steps[i];
    rows.push_back(format(
        R"(<tr id="step{}"><td><code>{}</code><small>{}</small><small class="nodes">{}</small></td>{}{}</tr>)",
        i, escaped(step.text), escaped(step.detail.empty() ? step.solver : step.solver + ": " + step.detail),
        join(step.nodes, ", ", [](const std::string& name) { return "<bdi>" + escaped(name) + "</bdi>"; }),
        time_cells(p, step, step.ms, p.steps[order[0]].ms),
        rate_cells(p, step.work, step.ms, step.floor_ms)));
  }
  return table("Step, solver and nodes", rows, 15);
}

std::string roofline_note(const Profile& p) {
  if (!p.roofline) return "The reference interpreter has no peak rates to compare with.";
  return format(
      "The roof is the cost model's: {} GB/s from memory, up to the peak of arithmetic. A larger dot takes "
      "more "
      "time. Data that stays in a cache can lift a dot above the roof.",
      figure(gigabytes_per_second({.bytes = p.roofline->bytes_per_ms}, 1)));
}

std::string section(std::string_view title, std::string_view note, std::string_view content) {
  return format("<section>\n<h2>{}</h2>\n<p class=\"note\">{}</p>\n{}\n</section>\n", title, note, content);
}

std::string step_sections(const Profile& p) {
  if (!(p.steps_ms > 0)) return section("Time by step", "The program has no steps.", "");
  const std::string note =
      format("Each step is timed alone, with a wait after it. Together they take {}.", duration(p.steps_ms));
  return section("Time by step", note, legend(p) + step_chart(p) + group_table(p)) +
         section("Roofline", roofline_note(p), legend(p) + roofline_chart(p)) +
         section("Slowest steps",
                 "A bar or a dot above leads to its row. Of peak is a step's floor over its time.",
                 step_table(p));
}

std::string setup_tiles(const Profile& p) {
  const SetupTimes& times = p.setup;
  return format(
      "<dl class=\"tiles small\">\n{}</dl>",
      tile("Import", duration(p.import_ms), "") + tile("Start the device", duration(times.start_device), "") +
          tile("Compile", duration(times.compile), "") +
          (times.search > 0 ? tile("Search", duration(times.search), "") : "") +
          tile("Bind", duration(times.bind), "") + tile("Load the weights", duration(times.weights), ""));
}

}  // namespace

std::string page_of(const Profile& p, std::string_view model, std::string_view command_line) {
  const std::string runs = format("{}, from {} to {}.", counted(p.runs.size(), "whole run"),
                                  duration(p.total.min), duration(p.total.max));
  const std::string memory =
      format("The weights take {}, and scratch memory {}.", amount(static_cast<double>(p.weight_bytes), "B"),
             amount(static_cast<double>(p.scratch_bytes), "B"));
  return format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0} · Ferrule</title>
<style>
{1}</style>
</head>
<body>
<header>
<h1>{0}</h1>
<p>{2}</p>
<p class="note"><code>{3}</code></p>
</header>
{4}</body>
</html>
)",
                escaped(model), page_files()[0].text, escaped(p.device), escaped(command_line),
                headline(p) + section("Latency", runs, latency_chart(p)) + step_sections(p) +
                    section("Before the first run", memory, setup_tiles(p)));
}

}  // namespace ferrule::cli
