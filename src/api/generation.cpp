#include "api/generation.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/out_of_memory.hpp"
#include "base/progress.hpp"
#include "ir/failed_guard.hpp"

namespace ferrule {
namespace {

using decode::SequenceState;

constexpr int64_t most_sequences = 1024, most_new_tokens = int64_t{1} << 24;

void check_tokens(const Ints& tokens, std::string_view where, int64_t vocabulary) {
  for (const int64_t token : tokens) {
    if (token < 0 || token >= vocabulary)
      fail("{} has the token {}, but the model's are 0 to {}", where, token, vocabulary - 1);
  }
}

void check_inputs(const GenerationRequest& request, const std::vector<Signature::Entry>& wanted) {
  const auto names = [&] { return join(wanted, ", ", [](const auto& input) { return quote(input.name); }); };
  for (const auto& [name, tensor] : request.inputs) {
    if (std::ranges::count(wanted, name, &Signature::Entry::name) == 0)
      fail("there is no input {} to give; the model takes {}", quote(name),
           wanted.empty() ? "none" : names());
    if (tensor.rank() == 0 || tensor.shape()[0] != std::ssize(request.prompts))
      fail("input {} is {}, but must have a row for each of {} prompts", quote(name), describe(tensor),
           request.prompts.size());
  }
  if (request.inputs.size() < wanted.size())
    fail("besides the prompt, the model needs the inputs {}", names());
}

GenerationRequest checked(GenerationRequest request, const decode::Decoder& decoder) {
  if (request.prompts.empty() || std::ssize(request.prompts) > most_sequences)
    fail("there must be from 1 to {} prompts, not {}", most_sequences, request.prompts.size());
  if (request.most_tokens < 1 || request.most_tokens > most_new_tokens)
    fail("the number of new tokens must be from 1 to {}, not {}", most_new_tokens, request.most_tokens);
  for (size_t i = 0; i < request.prompts.size(); ++i) {
    if (request.prompts[i].empty())
      fail("prompt {} is empty; it needs at least the token that starts a text", i);
    check_tokens(request.prompts[i], format("prompt {}", i), decoder.vocabulary());
  }
  check_tokens(request.suppressed, "the list to suppress", decoder.vocabulary());
  if (std::ssize(std::set(request.suppressed.begin(), request.suppressed.end())) == decoder.vocabulary())
    fail("every token is suppressed");
  request.sampling.check();
  check_inputs(request, decoder.extras().inputs);
  return request;
}

/// Shares the elements.
Tensor rows_of(const Tensor& tensor, int64_t first, int64_t count) {
  Shape shape = tensor.shape();
  const int64_t row_bytes = tensor.bytes() / std::exchange(shape[0], count);
  return {tensor.dtype(), shape, {tensor.storage(), tensor.data() + first * row_bytes}};
}

}  // namespace

Generation::Generation(std::shared_ptr<const Generator> generator, GenerationRequest request)
    : generator_(std::move(generator)),
      request_(checked(std::move(request), generator_->decoder())),
      step_(generator_->step_program(request_.sampling.form(), sequences())) {
  bind_sizes();
  ResidentRun prompt(generator_->prompt_program(request_.sampling.form()));
  allocate(prompt.signature());
  for (int64_t sequence = 0; sequence < sequences(); ++sequence) read_prompt(prompt, sequence);
  prompt.finish();
  prepare_step();
}

void Generation::bind_sizes() {
  const decode::Decoder& decoder = generator_->decoder();
  Tensors first_rows;
  for (const auto& [name, type] : decoder.extras().inputs) {
    const Tensor row = rows_of(request_.inputs.at(name), 0, 1);
    first_rows.push_back(is_float(row.dtype()) && !is_float(type.dtype) ? row : row.cast(type.dtype));
  }
  sizes_ = decoder.extras().bind(first_rows);

  // The last token is chosen, and never read.
  const auto longest = static_cast<int64_t>(std::ranges::max(request_.prompts, {}, &Ints::size).size());
  sizes_[decode::cache_capacity().symbol_name()] = std::max<int64_t>(longest + request_.most_tokens - 1, 2);
  const int64_t top_k = request_.sampling.top_k;
  sizes_[decode::candidate_count().symbol_name()] =
      top_k == 0 ? decoder.vocabulary() : std::min(top_k, decoder.vocabulary());
}

void Generation::allocate(const Signature& prompt) {
  int64_t total = 0;
  for (const auto& [name, type] : prompt.outputs)
    total += kept_[name].row_bytes = byte_size(type.dtype, element_count(evaluate(type.shape, sizes_)));
  // The host promises any amount, and ends the process that uses too much of it.
  if (generator_->device().is_host() &&
      total > sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / sequences()) {
    fail<OutOfMemory>(
        "the caches for {} new tokens take {} MB for each of {} sequences, which is more than this "
        "machine has; ask for fewer",
        request_.most_tokens, total >> 20, sequences());
  }
  for (auto& [name, rows] : kept_)
    rows.memory = generator_->device().allocate(std::max<int64_t>(rows.row_bytes * sequences(), 1));
}

Tensor Generation::host_input(const Signature::Entry& input, int64_t first, int64_t count) const {
  if (input.name == decode::settings_input) return request_.sampling.settings();
  if (input.name == decode::bias_input) {
    std::vector<double> bias(generator_->decoder().vocabulary());
    for (const int64_t token : request_.suppressed) bias[token] = -HUGE_VAL;
    return Tensor::from_reals(input.type.dtype, {std::ssize(bias)}, bias);
  }
  if (input.name == decode::prompt_input)
    return Tensor::from_integers(DType::I64, {std::ssize(request_.prompts[first])}, request_.prompts[first]);
  if (input.name == SequenceState::name) {
    // Far apart, so that the next seed does not repeat the second sequence's draws.
    const uint64_t seed = request_.sampling.seed + static_cast<uint64_t>(first) * 0xd1342543de82ef95;
    return Tensor::from_integers(DType::I64, {3}, {0, 0, static_cast<int64_t>(seed)});
  }
  return rows_of(request_.inputs.at(input.name), first, count).cast(input.type.dtype);
}

void Generation::read_prompt(ResidentRun& run, int64_t sequence) const {
  checkpoint("reading a prompt");
  Bindings sizes = sizes_;
  const int64_t length = sizes[decode::prompt_length().symbol_name()] =
      std::ssize(request_.prompts[sequence]);
  try {
    run.set_sizes(sizes);
  } catch (const FailedGuard& guard) {
    fail("the model does not take prompt {}, of {} tokens: {}", sequence, length, guard.what());
  }
  const Signature& signature = run.signature();
  for (size_t i = 0; i < signature.inputs.size(); ++i)
    run.upload_input(i, host_input(signature.inputs[i], sequence, 1));
  for (size_t i = 0; i < signature.outputs.size(); ++i)
    run.write_output_to(i, kept_.at(signature.outputs[i].name).row(sequence));
  run.launch();
}

void Generation::prepare_step() {
  step_.set_sizes(sizes_);
  const Signature& signature = step_.signature();
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (const auto kept = kept_.find(signature.inputs[i].name); kept != kept_.end()) {
      step_.set_input(i, kept->second.row(0));
    } else {
      step_.upload_input(i, host_input(signature.inputs[i], 0, sequences()));
    }
  }
  // The state's few bytes are read until the end of a step, so they alone are copied.
  step_.copy_output_to(0, kept_.find(SequenceState::name)->second.row(0));
  for (size_t i = 1; i < signature.outputs.size(); ++i)
    step_.write_output_to(i, kept_.at(signature.outputs[i].name).row(0));
}

std::optional<std::string> Generation::obstacle() const {
  if (delivered_ == request_.most_tokens)
    return format("the cache is full: it was made for {} new tokens", request_.most_tokens);
  Bindings sizes = sizes_;
  for (const Ints& prompt : request_.prompts) {
    const int64_t past = sizes[decode::past_length().symbol_name()] = std::ssize(prompt) + delivered_ - 1;
    for (const Guard& limit : generator_->decoder().limits()) {
      if (limit.margin.evaluate(sizes) < 0)
        return format("a sequence has reached {} tokens, the most that the model reads: {}", past,
                      limit.reason);
    }
  }
  return std::nullopt;
}

Ints Generation::next() {
  if (phase_ == Phase::Failed) fail("the generation has failed, and cannot go on");
  const std::optional<std::string> reason = phase_ == Phase::Delivered ? obstacle() : std::nullopt;
  if (reason) fail("{}", *reason);
  if (std::exchange(phase_, Phase::Failed) == Phase::Delivered) step_.launch();
  Ints tokens = latest_tokens();
  ++delivered_;

  // A GPU works on the next tokens while the caller deals with these.
  const bool runs_ahead = !generator_->device().is_host() && !obstacle();
  if (runs_ahead) step_.launch();
  phase_ = runs_ahead ? Phase::Issued : Phase::Delivered;
  return tokens;
}

Ints Generation::latest_tokens() {
  std::vector<SequenceState> states(request_.prompts.size());
  const Rows& state = kept_.find(SequenceState::name)->second;
  step_.queue().download(states.data(), state.row(0), state.row_bytes * sequences());
  step_.finish();
  Ints tokens;
  for (const SequenceState& sequence : states) tokens.push_back(sequence.token);
  if (std::ranges::count(tokens, decode::no_token) > 0)
    fail<RunError>(
        "the model's scores are NaN; if it runs in fp16 it may have overflowed, so try bf16 or fp32");
  return tokens;
}

}  // namespace ferrule
