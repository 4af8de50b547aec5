#include "api/profile_json.hpp"

#include <nlohmann/json.hpp>

namespace ferrule {
namespace {

using Json = nlohmann::ordered_json;

/// Nothing obliges the names in a model to be valid UTF-8, or harmless to a terminal.
std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json peak_json(const Roofline& roofline) {
  const auto tera = [](double per_ms) { return teraflops({.operations = per_ms}, 1); };
  return {{"tflops_8_bit", tera(roofline.byte_rate)},
          {"tflops_16_bit", tera(roofline.narrow_rate)},
          {"tflops_fast_f32", tera(roofline.fast_f32_rate)},
          {"tflops_f32", tera(roofline.f32_rate)},
          {"gb_per_s", gigabytes_per_second({.bytes = roofline.bytes_per_ms}, 1)}};
}

}  // namespace

std::string report_json(const Profile& p) {
  Json steps = Json::array();
  for (const StepProfile& step : p.steps) {
    steps.push_back({{"text", step.text},
                     {"group", step.group},
                     {"solver", step.solver},
                     {"detail", step.detail},
                     {"nodes", step.nodes},
                     {"ms", step.ms},
                     {"percent", p.step_percent(step.ms)},
                     {"operations", step.work.operations},
                     {"bytes", step.work.bytes},
                     {"tflops", teraflops(step.work, step.ms)},
                     {"gb_per_s", gigabytes_per_second(step.work, step.ms)},
                     {"floor_ms", p.roofline ? Json(step.floor_ms) : Json()},
                     {"kernels", step.kernels},
                     {"samples_ms", step.samples}});
  }
  Json summary = Json::array();
  for (const GroupProfile& group : p.groups) {
    summary.push_back({{"group", group.name},
                       {"ms", group.ms},
                       {"count", group.count},
                       {"percent", p.step_percent(group.ms)}});
  }
  Json binds = Json::array();
  for (const BindProfile& bind : p.binds)
    binds.push_back({{"dimension", bind.dimension}, {"size", bind.size}, {"ms", bind.ms}});
  const auto overhead = [&](double ms) { return Json{{"ms", ms}, {"percent", p.overhead_percent(ms)}}; };
  const Json report = {
      {"target", p.target},
      {"device", p.device},
      {"batch", p.batch},
      {"times_copies", p.times_copies},
      {"rate", p.rate},
      {"total_ms", p.total.trimmed},
      {"min_ms", p.total.min},
      {"max_ms", p.total.max},
      {"mean_ms", p.total.mean},
      {"median_ms", p.total.median},
      {"percentiles_ms", {{"90", p.total.p90}, {"95", p.total.p95}, {"99", p.total.p99}}},
      {"instructions_ms", p.steps_ms},
      {"overhead",
       {{"measured", overhead(p.measured_overhead)}, {"calculated", overhead(p.calculated_overhead)}}},
      {"setup_ms",
       {{"import", p.import_ms},
        {"start_device", p.setup.start_device},
        {"compile", p.setup.compile},
        {"search", p.setup.search},
        {"bind", p.setup.bind},
        {"weights", p.setup.weights}}},
      {"weight_bytes", p.weight_bytes},
      {"scratch_bytes", p.scratch_bytes},
      {"kernels", p.kernels},
      {"operations", p.work.operations},
      {"bytes", p.work.bytes},
      {"tflops", teraflops(p.work, p.total.trimmed)},
      {"gb_per_s", gigabytes_per_second(p.work, p.total.trimmed)},
      {"floor_ms", p.roofline ? Json(p.floor_ms) : Json()},
      {"peak", p.roofline ? peak_json(*p.roofline) : Json()},
      {"has_uncounted_bodies", p.has_uncounted_bodies},
      {"summary", summary},
      {"samples_ms", p.runs},
      {"overhead_samples_ms", p.walks},
      {"steps", steps},
      {"binds", binds},
  };
  return dumped(report, 2) + '\n';
}

std::string json_string(std::string_view text) { return dumped(text, -1); }

}  // namespace ferrule
