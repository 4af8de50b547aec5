#include "capi/program.hpp"

#include "api/profile_json.hpp"
#include "capi/copy.hpp"
#include "capi/options.hpp"
#include "capi/status.hpp"

namespace ferrule::capi {

Context& Lane::context_for(const std::shared_ptr<const Program>& program) {
  const auto found =
      std::ranges::find(contexts, program.get(), [](const Context& context) { return &context.program(); });
  if (found != contexts.end()) {
    contexts.splice(contexts.begin(), contexts, found);
    return contexts.front();
  }
  if (contexts.size() == most_contexts) contexts.pop_back();
  return contexts.emplace_front(program);
}

Ports::Ports(const std::vector<Declared>& declared) {
  for (const Declared& port : declared) {
    std::vector<ferrule_dim>& dims = dims_.emplace_back();
    for (const Dim size : port.type.shape) {
      const auto [min, max] = size.bounds();
      ferrule_dim& dim = dims.emplace_back(ferrule_dim{std::max<int64_t>(min, 0), max});
      if (!size.is_constant())
        dim.name = formulas_.emplace_back(size.is_symbol() ? size.symbol_name() : to_string(size)).c_str();
    }
    ports_.push_back({.name = port.name.c_str(),
                      .dtype = port.has_dtype ? code_of(port.type.dtype) : ferrule_dtype{FERRULE_NONE},
                      .rank = port.has_rank ? port.type.rank() : -1,
                      .dims = dims.data()});
  }
}

namespace {

/// Enough for eight threads that each hold a run's tensors.
constexpr size_t blocks_per_port = 8;

/// So that tuning, and running out of memory, happen where the caller expects to wait.
void bind_if_fixed(const std::shared_ptr<const Program>& program, Lane& lane) {
  std::deque<Shape> shapes;
  std::vector<Borrowed> inputs;
  for (const auto& [name, type] : program->signature().inputs) {
    if (!is_static(type.shape)) return;
    inputs.push_back({type.dtype, shapes.emplace_back(evaluate(type.shape))});
  }
  Context& context = lane.context_for(program);
  context.set_sizes(inputs);
  context.prepare();
}

using Reader = std::function<Source(const ferrule_options&, std::optional<Source::Format>)>;

ferrule_status compile_from(const Reader& read, const ferrule_options* given, ferrule_program** program) {
  return guarded([&] {
    ferrule_program*& result = required(program, "program");
    const ferrule_options& options = options_at(given);
    std::optional<Source::Format> format;
    if (options.format == FERRULE_FORMAT_ONNX) format = Source::Format::Onnx;
    if (options.format == FERRULE_FORMAT_TENSORFLOW) format = Source::Format::TensorFlow;
    Source source = read(options, format);
    if (options.format == FERRULE_FORMAT_SAVED && !source.cache)
      fail("{}: this is not a saved program; compile it instead", source.files.name());
    // A program outlives its call, and people export a model again to the same path.
    if (!source.cache) source.files = source.files.snapshot();
    options.apply(source);
    calibrate(source, options.calibration_request());
    result = new ferrule_program(std::move(source));
  });
}

std::string describe_plan(const Plan& plan) {
  std::string text;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const std::vector<std::string>& nodes = plan.steps[i].node_names;
    text += ferrule::format("{}{}{}\n{}", describe_step(plan, i), nodes.empty() ? "" : " # ",
                            join(nodes, ", ", quote), describe_bodies(plan.steps[i]));
  }
  return text;
}

}  // namespace
}  // namespace ferrule::capi

using namespace ferrule;
using namespace ferrule::capi;

ferrule_program::ferrule_program(Source source)
    : model(std::move(source)),
      inputs(model.inputs()),
      outputs(model.outputs()),
      stock(std::make_shared<Stock>(blocks_per_port * (inputs.size() + outputs.size()))) {
  const std::shared_ptr<const Program> program = model.general_program();
  target = open_target(model.source().compile.target, model.source().compile.threads);
  if (program && model.source().compile.target != TargetKind::Ref) bind_if_fixed(program, *lanes.take({}));
}

ferrule_status ferrule_compile(const char* path, const ferrule_options* options, ferrule_program** program) {
  const auto read = [&](const ferrule_options&, std::optional<Source::Format> format) {
    return Source::from_file(required_text(path, "path"), format);
  };
  return compile_from(read, options, program);
}

ferrule_status ferrule_compile_bytes(const void* bytes, size_t size, const ferrule_options* options,
                                     ferrule_program** program) {
  const auto read = [&](const ferrule_options& settled, std::optional<Source::Format> format) {
    const char* first = required_array(static_cast<const char*>(bytes), size, "bytes").data();
    return Source::from_bytes({first, size}, settled.data_folder, format);
  };
  return compile_from(read, options, program);
}

void ferrule_program_free(ferrule_program* program) {
  guarded([&] { delete program; });
}

ferrule_status ferrule_program_save(ferrule_program* program, const char* path) {
  return guarded([&] { required(program, "program").model.save(required_text(path, "path")); });
}

ferrule_status ferrule_program_save_bytes(ferrule_program* program, void** bytes, size_t* size) {
  return guarded([&] {
    required(bytes, "bytes"), required(size, "size");
    const std::string saved = required(program, "program").model.save_bytes();
    *bytes = give_away(saved);
    *size = saved.size();
  });
}

size_t ferrule_program_input_count(const ferrule_program* program) {
  return program != nullptr ? program->inputs.size() : 0;
}

size_t ferrule_program_output_count(const ferrule_program* program) {
  return program != nullptr ? program->outputs.size() : 0;
}

const ferrule_port* ferrule_program_input(const ferrule_program* program, size_t index) {
  return program != nullptr ? program->inputs.find(index) : nullptr;
}

const ferrule_port* ferrule_program_output(const ferrule_program* program, size_t index) {
  return program != nullptr ? program->outputs.find(index) : nullptr;
}

ferrule_target ferrule_program_target(const ferrule_program* program) {
  if (program == nullptr) return FERRULE_TARGET_BEST;
  const std::string_view name = program->target->name();
  return name == "gpu" ? FERRULE_TARGET_GPU : name == "cpu" ? FERRULE_TARGET_CPU : FERRULE_TARGET_REF;
}

const char* ferrule_program_note(const ferrule_program* program) {
  return program != nullptr ? program->model.source().note.c_str() : "";
}

const char* ferrule_program_wide_node(const ferrule_program* program, size_t index) {
  if (program == nullptr) return nullptr;
  const std::set<std::string>& names = program->model.source().compile.calibration.wide;
  return index < names.size() ? std::next(names.begin(), static_cast<ptrdiff_t>(index))->c_str() : nullptr;
}

ferrule_status ferrule_program_describe(ferrule_program* program, char** text) {
  return guarded([&] {
    char*& result = required(text, "text");
    const std::shared_ptr<const Program> general = required(program, "program").model.general_program();
    result = give_away(general ? describe_plan(general->plan()) : "The steps depend on the inputs.\n");
  });
}

ferrule_status ferrule_program_profile(ferrule_program* program, const ferrule_tensor* inputs,
                                       size_t input_count, int64_t iterations, char** json) {
  return guarded([&] {
    constexpr int64_t most_iterations = 1'000'000;
    char*& result = required(json, "json");
    if (iterations < 1 || iterations > most_iterations)
      fail("iterations must be 1 to {}, not {}", most_iterations, iterations);
    Tensors tensors;
    for (const ferrule_tensor& input : required_array(inputs, input_count, "inputs"))
      tensors.push_back(host_copy(view_of(input)));
    required(program, "program")
        .model.with_program(tensors, [&](const std::shared_ptr<const Program>& chosen) {
          Context context(chosen);
          context.run(tensors);
          result = give_away(report_json(measure_profile(context, {.iterations = iterations})));
        });
  });
}
