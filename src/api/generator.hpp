#pragma once

#include <list>

#include "api/compile.hpp"
#include "decode/decoder.hpp"

namespace ferrule {

/// A decoder that was exported with past keys and values. Its programs are compiled as they are first needed,
/// and share their weights. Threads may share it.
class Generator {
 public:
  /// `prompt_model` reads the prompt, and may be `model` itself. Imports both, and opens the device.
  Generator(const ModelFiles& model, const ModelFiles& prompt_model, CompileOptions options);

  const decode::Decoder& decoder() const { return decoder_; }
  Device& device() const { return target_->device(); }

  std::shared_ptr<const Program> prompt_program(decode::Sampling::Form form) const {
    return program(form, 0);
  }
  std::shared_ptr<const Program> step_program(decode::Sampling::Form form, int64_t sequences) const {
    return program(form, sequences);
  }

 private:
  static constexpr size_t most_programs = 16;

  struct Compiled {
    decode::Sampling::Form form;
    /// 0 for the prompt's.
    int64_t sequences;
    std::shared_ptr<const Program> program;
  };

  std::shared_ptr<const Program> program(decode::Sampling::Form form, int64_t sequences) const;

  CompileOptions options_;
  std::shared_ptr<Target> target_;
  decode::Decoder decoder_;
  std::shared_ptr<ModelCache> cache_;
  mutable std::mutex mutex_;
  /// The latest first.
  mutable std::list<Compiled> programs_;
};

}  // namespace ferrule
