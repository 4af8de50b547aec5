#include "ferrule/generate.h"

#include "api/generation.hpp"
#include "capi/copy.hpp"
#include "capi/options.hpp"
#include "capi/status.hpp"

using namespace ferrule;
using namespace ferrule::capi;

struct ferrule_generator {
  std::shared_ptr<const Generator> shared;
};

struct ferrule_generation {
  std::shared_ptr<const Generator> generator;
  GenerationRequest request;
  std::unique_ptr<Generation> begun = nullptr;
};

namespace {

ModelFiles onnx_files(const char* path) {
  const Source source = Source::from_file(path);
  if (source.format != Source::Format::Onnx) fail("{}: only an ONNX model can generate", source.files.name());
  return source.cache ? source.files : source.files.snapshot();
}

GenerationRequest& request_of(ferrule_generation* generation) {
  if (required(generation, "generation").begun)
    fail("the generation has begun, and can no longer be changed");
  return generation->request;
}

}  // namespace

ferrule_status ferrule_generator_create(const char* path, const char* prompt_path,
                                        const ferrule_options* options, ferrule_generator** generator) {
  return guarded([&] {
    ferrule_generator*& result = required(generator, "generator");
    CompileOptions settled;
    options_at(options).apply(settled);
    if (settled.low_precision.contractions || !options_at(options).calibration_request().samples.empty())
      fail("a generator cannot be calibrated; quantise its weights alone, or give it a quantised model");
    const ModelFiles model = onnx_files(&required(path, "path"));
    result = new ferrule_generator{std::make_shared<const Generator>(
        model, prompt_path != nullptr ? onnx_files(prompt_path) : model, settled)};
  });
}

void ferrule_generator_free(ferrule_generator* generator) {
  guarded([&] { delete generator; });
}

ferrule_status ferrule_generation_create(ferrule_generator* generator, int64_t max_tokens,
                                         ferrule_generation** generation) {
  return guarded([&] {
    ferrule_generation*& result = required(generation, "generation");
    result = new ferrule_generation{required(generator, "generator").shared, {.most_tokens = max_tokens}};
  });
}

void ferrule_generation_free(ferrule_generation* generation) {
  guarded([&] { delete generation; });
}

ferrule_status ferrule_generation_add_prompt(ferrule_generation* generation, const int64_t* tokens,
                                             size_t count) {
  return guarded([&] {
    const std::span prompt = required_array(tokens, count, "tokens");
    request_of(generation).prompts.emplace_back(prompt.begin(), prompt.end());
  });
}

ferrule_status ferrule_generation_set_input(ferrule_generation* generation, const char* name,
                                            const ferrule_tensor* tensor) {
  return guarded([&] {
    const Tensor own = host_copy(view_of(required(tensor, "tensor")));
    request_of(generation).inputs.insert_or_assign(required_text(name, "name"), own);
  });
}

ferrule_status ferrule_generation_set_sampling(ferrule_generation* generation, double temperature,
                                               int64_t top_k, double top_p, uint64_t seed) {
  return guarded([&] {
    const decode::Sampling sampling = {temperature, top_k, top_p, seed};
    sampling.check();
    request_of(generation).sampling = sampling;
  });
}

ferrule_status ferrule_generation_suppress(ferrule_generation* generation, const int64_t* tokens,
                                           size_t count) {
  return guarded([&] {
    const std::span more = required_array(tokens, count, "tokens");
    Ints& suppressed = request_of(generation).suppressed;
    suppressed.insert(suppressed.end(), more.begin(), more.end());
  });
}

ferrule_status ferrule_generation_next(ferrule_generation* generation, int64_t* tokens, size_t count) {
  return guarded([&] {
    auto& [generator, request, begun] = required(generation, "generation");
    const std::span results = required_array(tokens, count, "tokens");
    if (count != request.prompts.size())
      fail("there are {} sequences, but room for {} tokens", request.prompts.size(), count);
    if (!begun) begun = std::make_unique<Generation>(generator, request);
    std::ranges::copy(begun->next(), results.begin());
  });
}
