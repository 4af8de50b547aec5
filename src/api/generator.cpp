#include "api/generator.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "runtime/model_cache.hpp"

namespace ferrule {
namespace {

void log_plan(const Plan& plan, int64_t sequences) {
  if (!logs(LogLevel::Debug)) return;
  std::string text =
      sequences == 0 ? "the steps for a prompt:" : format("the steps for a token, {} at a time:", sequences);
  for (size_t step = 0; step < plan.steps.size(); ++step) text += "\n" + describe_step(plan, step);
  write_log(LogLevel::Debug, text);
}

}  // namespace

Generator::Generator(const ModelFiles& model, const ModelFiles& prompt_model, CompileOptions options)
    : options_(std::move(options)),
      target_(open_target(options_.target, options_.threads)),
      decoder_(decode::Exported(prompt_model), decode::Exported(model)),
      cache_(std::make_shared<ModelCache>()) {
  // The caches are inputs and outputs, and take the precision too.
  options_.narrow_io = true;
}

std::shared_ptr<const Program> Generator::program(decode::Sampling::Form form, int64_t sequences) const {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(programs_, [&](const Compiled& compiled) {
    return compiled.form == form && compiled.sequences == sequences;
  });
  if (known != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, known);
  } else {
    Graph graph = sequences == 0 ? decoder_.prompt_graph(form) : decoder_.step_graph(form, sequences);
    programs_.push_front({form, sequences, compile(std::move(graph), options_, target_, cache_, {})});
    log_plan(programs_.front().program->plan(), sequences);
    if (programs_.size() > most_programs) programs_.pop_back();
  }
  return programs_.front().program;
}

}  // namespace ferrule
