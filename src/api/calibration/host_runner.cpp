#include "api/calibration/host_runner.hpp"

#include "runtime/model_cache.hpp"

namespace ferrule {

HostRunner::HostRunner(const CompileOptions& options)
    : options_{.target = TargetKind::Cpu, .fast_math = options.fast_math, .threads = options.threads},
      target_(open_target(options_.target, options_.threads)),
      cache_(std::make_shared<ModelCache>()) {}

void HostRunner::load(Graph graph) {
  loaded_ = std::make_shared<Context>(compile(std::move(graph), options_, target_, cache_, {}));
}

Tensors HostRunner::run(const Tensors& inputs) {
  Tensors outputs = loaded_->run(inputs);
  ran_ = loaded_;
  return outputs;
}

}  // namespace ferrule
