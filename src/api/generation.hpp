#pragma once

#include "api/generator.hpp"
#include "runtime/resident_run.hpp"

namespace ferrule {

struct GenerationRequest {
  std::vector<Ints> prompts;
  /// The caches have room for this many new tokens after the longest prompt.
  int64_t most_tokens = 0;
  decode::Sampling sampling = {};
  /// The tokens that are never chosen.
  Ints suppressed = {};
  /// The model's further inputs, by name, with a row for each prompt.
  std::map<std::string, Tensor> inputs = {};
};

/// Some sequences on their way, with their caches. For one thread at a time.
class Generation {
 public:
  /// Reads the prompts.
  Generation(std::shared_ptr<const Generator> generator, GenerationRequest request);

  int64_t sequences() const { return std::ssize(request_.prompts); }
  /// The next token of each sequence. Past the end of the caches or of the model's positions it is an
  /// InputError.
  Ints next();

 private:
  /// Memory with a row for each sequence, which one run fills and a later one reads.
  struct Rows {
    std::shared_ptr<void> memory;
    int64_t row_bytes = 0;
    std::byte* row(int64_t i) const { return static_cast<std::byte*>(memory.get()) + i * row_bytes; }
  };

  /// Of the latest run.
  enum class Phase { Issued, Delivered, Failed };

  void bind_sizes();
  void allocate(const Signature& prompt);
  /// What the host gives as this input, to the sequences from `first` on.
  Tensor host_input(const Signature::Entry& input, int64_t first, int64_t count) const;
  void read_prompt(ResidentRun& run, int64_t sequence) const;
  void prepare_step();
  /// Why there can be no further step, if so.
  std::optional<std::string> obstacle() const;
  /// Waits for them.
  Ints latest_tokens();

  std::shared_ptr<const Generator> generator_;
  GenerationRequest request_;
  Bindings sizes_;
  std::map<std::string, Rows, std::less<>> kept_;
  /// After `kept_`, so that its work has ended before that memory is freed.
  ResidentRun step_;
  int64_t delivered_ = 0;
  Phase phase_ = Phase::Issued;
};

}  // namespace ferrule
