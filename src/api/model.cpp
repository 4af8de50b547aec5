#include "api/model.hpp"

#include <algorithm>

#include "api/saved/program_file.hpp"
#include "api/saved/stamp.hpp"
#include "api/variants.hpp"
#include "base/draft_file.hpp"
#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "ops/control.hpp"

namespace ferrule {
namespace {

std::vector<Declared> as_compiled(std::vector<Declared> ports, const CompileOptions& options) {
  for (Declared& port : ports) {
    if (options.narrow_io && options.precision && port.type.dtype == DType::F32)
      port.type.dtype = *options.precision;
  }
  return ports;
}

std::vector<Declared> outputs_of(const Graph& graph) {
  std::vector<Declared> outputs;
  for (const auto& [name, value] : graph.outputs()) outputs.push_back({name, value.type()});
  return outputs;
}

bool has_guards(const Graph& graph) {
  return !graph.guards().empty() || std::ranges::any_of(graph.sorted(), [](const Node* node) {
    return std::ranges::any_of(bodies_of(node->op()), [](const Body& body) { return has_guards(*body); });
  });
}

std::shared_ptr<Model> loaded(Source source) {
  if (!source.cache) fail("{}: this is not a saved program; compile it instead", source.files.name());
  auto model = std::make_shared<Model>(std::move(source));
  model->general_program();
  return model;
}

/// Makes the program choose its solvers and pack its weights, at the smallest open sizes that it takes.
void bind_at_small_sizes(const std::shared_ptr<const Program>& program) {
  for (const int64_t wanted : {1, 2, 16, 64, 256}) {
    const auto chosen = [&](Dim symbol) -> Dim {
      return std::clamp(wanted, symbol.bounds().min, symbol.bounds().max);
    };
    Tensors inputs;
    for (const auto& [name, type] : program->signature().inputs) {
      Shape shape;
      for (const Dim size : type.shape) shape.push_back(substitute(size, chosen).value());
      const auto fixed = program->signature().fixed_inputs.find(name);
      inputs.push_back(fixed == program->signature().fixed_inputs.end() ? Tensor(type.dtype, shape)
                                                                        : fixed->second.cast(type.dtype));
    }
    try {
      return Context(program).set_inputs(inputs);
    } catch (const InputError& error) {
      log(LogLevel::Debug, "Not bound for saving: {}", error.what());
    }
  }
}

}  // namespace

/// The device and the cache, which the first compile opens.
struct Model::Compiler {
  const Source& source;
  std::mutex mutex = {};
  std::shared_ptr<Target> target = nullptr;
  std::shared_ptr<ModelCache> cache = nullptr;

  /// Returns the milliseconds that it took.
  double open() {
    const Stopwatch watch;
    const std::lock_guard lock(mutex);
    if (cache) return 0;
    target = open_target(source.compile.target, source.compile.threads);
    const auto staleness = source.cache ? source.cache->stamp.staleness_on(*target) : std::nullopt;
    // The reference leaves no work that could be lost.
    if (staleness && !source.cache->stamp.device.starts_with("ref:")) {
      log(LogLevel::Warning,
          "{}: {}, so its kernels and packed weights are being rebuilt; save it again to keep them",
          source.files.name(), *staleness);
    }
    SavedWork work = source.cache && !staleness ? source.cache->work : SavedWork();
    if (source.cache && source.compile.exhaustive_tune && !source.cache->is_tuned) work.choices.clear();
    cache = std::make_shared<ModelCache>(std::move(work));
    return watch.milliseconds();
  }

  std::shared_ptr<const Program> program_of(Variant& variant) {
    const std::lock_guard lock(variant.mutex);
    if (!variant.program) {
      const SetupTimes so_far = {.start_device = open()};
      variant.program = compile(variant.graph->clone(), source.compile, target, cache, so_far);
    }
    return variant.program;
  }
};

Model::Model(Source source)
    : source_(std::move(source)),
      variants_(std::make_unique<Variants>(source_)),
      compiler_(new Compiler{source_}),
      inputs_(as_compiled(variants_->inputs(), source_.compile)) {
  const std::optional<Graph>& graph = variants_->general().graph;
  outputs_ = as_compiled(graph ? outputs_of(*graph) : source_.outputs(), source_.compile);
  is_one_program_ = graph && !has_guards(*graph);
}

Model::~Model() = default;

std::shared_ptr<Model> Model::load(const std::string& path) { return loaded(Source::from_file(path)); }
std::shared_ptr<Model> Model::load_bytes(std::string_view bytes) { return loaded(Source::from_bytes(bytes)); }

std::shared_ptr<const Program> Model::general_program() const {
  if (variants_->general().graph) return compiler_->program_of(variants_->general());
  compiler_->open();  // A missing device is said now.
  return nullptr;
}

void Model::with_program(const Tensors& inputs,
                         const std::function<void(std::shared_ptr<const Program>)>& use,
                         const ReadInput& read) const {
  variants_->search(inputs, read, [&](Variant& variant) { use(compiler_->program_of(variant)); });
}

std::shared_ptr<const Program> Model::program_for(const Tensors& inputs, const ReadInput& read) const {
  std::shared_ptr<const Program> program;
  variants_->search(inputs, read, [&](Variant& variant) { program = compiler_->program_of(variant); });
  return program;
}

void Model::with_graph(const Tensors& inputs, const std::function<void(const Graph&)>& use,
                       const ReadInput& read) const {
  variants_->search(inputs, read, [&](Variant& variant) { use(*variant.graph); });
}

Source Model::to_save(const std::optional<std::string>& note) const {
  const std::shared_ptr<const Program> program = general_program();
  if (program && program->weights().bytes() == 0) bind_at_small_sizes(program);
  ModelCache& cache = *compiler_->cache;
  SavedWork work = {cache.weights().worth_saving(compiler_->target->device()), cache.choices(),
                    cache.code()->all()};
  Source source = source_;
  source.note = note.value_or(source.note);
  source.cache =
      std::make_shared<const SavedCache>(SavedCache{Stamp::of(*compiler_->target), std::move(work)});
  return source;
}

void Model::save(const std::string& path, const std::optional<std::string>& note) const {
  DraftFile file(path);
  write_saved_program(to_save(note), [&](std::string_view bytes) { file.append(bytes); });
  file.flush_to_disk();
  file.publish();
}

std::string Model::save_bytes(const std::optional<std::string>& note) const {
  std::string file;
  write_saved_program(to_save(note), [&](std::string_view bytes) { file += bytes; });
  return file;
}

}  // namespace ferrule
