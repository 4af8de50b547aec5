#include "cli/session.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/log.hpp"
#include "base/npy.hpp"
#include "cli/listing/show.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {
namespace {

std::shared_ptr<const Program> compile_with_flags(Graph graph, const Options& options) {
  apply_passes(graph, options);
  return compile(std::move(graph), options.compile);
}

void log_setup(const Session& session) {
  const SetupTimes times = session.context.times();
  log(LogLevel::Info, "Compilation time: {:.1f}ms",
      session.import_ms + times.start_device + times.compile + times.search + times.bind + times.weights);
  log(LogLevel::Info,
      "  import {:.1f}ms, start device {:.1f}ms, compile {:.1f}ms, search {:.1f}ms, bind {:.1f}ms, weights "
      "{:.1f}ms",
      session.import_ms, times.start_device, times.compile, times.search, times.bind, times.weights);
  log(LogLevel::Info, "Memory: {} bytes of weights, {} bytes of scratch", session.context.weight_bytes(),
      session.context.scratch_bytes());
}

void create_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("{}: cannot be made a folder: {}", path, error.message());
}

}  // namespace

Session::Session(Graph graph, const Tensors& graph_inputs, const Options& options)
    : Session(compile_with_flags(std::move(graph), options), graph_inputs, options) {}

Session::Session(std::shared_ptr<const Program> compiled, const Tensors& graph_inputs, const Options& options)
    : program(std::move(compiled)), context(program), offload_copy(options.offload_copy) {
  if (options.has_cache_in_place) context.write_outputs_over_namesakes();
  set_inputs(graph_inputs);
  // Only a run can bind the steps whose sizes the data decides.
  has_unread_run_ = program->plan().has_control();
  if (has_unread_run_) context.launch();
}

void Session::set_inputs(const Tensors& graph_inputs) {
  has_unread_run_ = false;
  inputs.clear();
  for (size_t i = 0; i < graph_inputs.size(); ++i) {
    inputs.push_back(graph_inputs[i].cast(program->signature().inputs[i].type.dtype));
  }
  context.set_inputs(inputs);
}

void Session::issue() {
  has_unread_run_ = false;
  if (offload_copy) {
    context.run(inputs);
  } else {
    context.launch();
  }
}

Tensors Session::run() {
  if (!std::exchange(has_unread_run_, false)) context.launch();
  context.finish();
  return context.outputs();
}

std::string target_line(const Target& target) {
  return format("Target: {} ({})", target.name(), target.device().description());
}

std::string candidate_name(const Candidate& candidate) {
  return format("{}{}{}", candidate.solver->name(), candidate.configuration.empty() ? "" : " ",
                candidate.configuration);
}

std::string describe_candidate(const Candidate& candidate) {
  return format("{}: {:.4g} ms ({}{}{})", candidate_name(candidate), candidate.ms, name_of(candidate.basis),
                candidate.note.empty() ? "" : "; ", candidate.note);
}

std::unique_ptr<Session> open_session(const LoadedModel& model, const Tensors& inputs,
                                      const Options& options) {
  if (!model.whole) return std::make_unique<Session>(model.graph.clone(), inputs, options);
  std::unique_ptr<Session> session;
  model.whole->with_program(inputs, [&](std::shared_ptr<const Program> program) {
    session = std::make_unique<Session>(std::move(program), inputs, options);
  });
  return session;
}

std::unique_ptr<Session> start_session(const Options& options) {
  const LoadedModel model = load_model(options);
  const Tensors inputs = make_inputs(model, options);
  if (!options.output_folder.empty()) create_folder(options.output_folder);
  log(LogLevel::Info, "Compiling ...");
  std::unique_ptr<Session> session = open_session(model, inputs, options);
  session->import_ms = model.import_ms;
  log_setup(*session);
  // Another program reads such a listing, and must find nothing else.
  const std::string target = target_line(session->program->target());
  if (options.form != Form::Text && options.output_file.empty()) {
    log(LogLevel::Info, "{}", target);
  } else {
    print("{}", target);
  }
  if (options.text) show_plan(session->context, options);
  if (options.saves_program()) {
    model.whole->save(options.output_file);
    print("Saved {}", one_line(options.output_file));
  }
  return session;
}

std::string settle_target(CompileOptions& options) {
  const std::shared_ptr<Target> target = open_target(options.target, options.threads);
  if (target->name() == "cpu") options.target = TargetKind::Cpu;
  return target_line(*target);
}

void settle_graph(LoadedModel& model, const Tensors& inputs, const Options& options) {
  const auto is_control = [](const Node* node) { return node->op().is_control(); };
  if (!model.whole || model.whole->is_one_program() || std::ranges::none_of(model.graph.sorted(), is_control))
    return;
  model.whole->with_graph(inputs, [&](const Graph& graph) {
    Session(graph.clone(), inputs, options).run();
    model.graph = graph.clone();
  });
}

void save_outputs(Session& session, const Options& options) {
  if (options.output_folder.empty()) return;
  const Tensors outputs = session.context.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string path = std::filesystem::path(options.output_folder) / format("output_{}.npy", i);
    write_npy(path, outputs[i]);
    const DType dtype = outputs[i].dtype(), saved = numpy_type(dtype);
    log(LogLevel::Info, "Saved {} to {}{}", quote(session.program->signature().outputs[i].name), path,
        saved == dtype ? "" : format(" as {}, since NumPy has no {}", name_of(saved), name_of(dtype)));
  }
}

}  // namespace ferrule::cli
