#include "decode/exported.hpp"

#include <algorithm>

#include "decode/inlined.hpp"

namespace ferrule::decode {
namespace {

/// "past_key_values.0.key" and "present.0.key" both give ".0.key".
std::optional<std::string_view> after_prefix(std::string_view name, std::string_view prefix) {
  constexpr std::string_view longer = "_key_values";
  if (!name.starts_with(prefix)) return std::nullopt;
  name.remove_prefix(prefix.size());
  return name.starts_with(longer) ? name.substr(longer.size()) : name;
}

}  // namespace

Role role_of(std::string_view name) {
  if (name == "input_ids") return Role::Tokens;
  if (name == "attention_mask" || name == "decoder_attention_mask") return Role::Mask;
  if (name == "position_ids" || name == "cache_position") return Role::Positions;
  if (name == "use_cache_branch") return Role::CacheBranch;
  if (name == "num_logits_to_keep" || name == "logits_to_keep") return Role::KeptLogits;
  return after_prefix(name, "past") ? Role::Past : Role::Extra;
}

Exported::Exported(ModelFiles files)
    : files_(std::move(files)), inputs_(onnx::read_inputs(files_, {.open_dims = {.min = 1}})) {
  const auto tokens = std::ranges::find(inputs_, "input_ids", &onnx::DeclaredInput::name);
  if (tokens == inputs_.end() || tokens->type.rank() != 2 || !is_integer(tokens->type.dtype)) {
    fail("{}: a decoder takes the integers \"input_ids\" as [batch, tokens], but this model's inputs are {}",
         name(), join(inputs_, ", ", [](const auto& input) {
           return quote(input.name) + " " + to_string(input.type);
         }));
  }
  batch_ = tokens->type.shape[0];
  if (batch_.is_constant() && batch_ != 1)
    fail("{}: its batch is fixed at {}; export it with an open one", name(), to_string(batch_));
  for (const onnx::DeclaredInput& input : inputs_) {
    if (!input.has_rank) fail("{}: it does not say how many axes input {} has", name(), quote(input.name));
  }
}

Type Exported::for_one_sequence(const onnx::DeclaredInput& input) const {
  Type type = input.type;
  std::ranges::replace(type.shape, batch_, Dim(1));
  if (type == input.type && type.rank() > 1 && !type.shape[0].is_constant()) type.shape[0] = 1;
  return type;
}

std::vector<onnx::DeclaredInput> Exported::pasts() const {
  std::vector<onnx::DeclaredInput> pasts;
  for (const onnx::DeclaredInput& input : inputs_) {
    if (role_of(input.name) == Role::Past) pasts.push_back({input.name, type_in({}, input)});
  }
  return pasts;
}

std::vector<onnx::DeclaredInput> Exported::extras() const {
  std::vector<onnx::DeclaredInput> extras;
  for (const onnx::DeclaredInput& input : inputs_) {
    if (role_of(input.name) == Role::Extra) extras.push_back({input.name, for_one_sequence(input)});
  }
  return extras;
}

Type Exported::type_in(const Call& call, const onnx::DeclaredInput& input) const {
  Type type = for_one_sequence(input);
  const Role role = role_of(input.name);
  if (const auto given = call.inputs.find(input.name); given != call.inputs.end())
    return {type.dtype, given->second.shape()};
  if (role == Role::Past) {
    const auto tokens = std::ranges::find_if_not(type.shape, &Dim::is_constant);
    if (tokens != type.shape.end()) *tokens = 0;
  } else if (role == Role::Tokens || role == Role::Mask || role == Role::Positions) {
    const Dim length = call.tokens.dim(0) + (role == Role::Mask ? call.past : 0);
    if (type.rank() == 0 || (role == Role::Mask && type.rank() != 2))
      fail("{}: input {} is {}, not a number for each token", name(), quote(input.name),
           to_string(input.type));
    if (type.shape.back().is_constant() && type.shape.back() != length) {
      fail(
          "{}: input {} is fixed at {}; export it with an open length, or name the model that reads the "
          "prompt",
          name(), quote(input.name), to_string(input.type));
    }
    type.shape.back() = length;
  } else {
    std::ranges::fill(type.shape, 1);
  }
  return type;
}

Exported::Results Exported::inline_call(Builder& b, const Call& call) const {
  onnx::ImportOptions options;
  for (const onnx::DeclaredInput& input : inputs_) {
    const Type type = type_in(call, input);
    options.input_shapes[input.name] = type.shape;
    const Role role = role_of(input.name);
    if (role != Role::CacheBranch && role != Role::KeptLogits) continue;
    const int64_t value = role == Role::CacheBranch && call.past == 0 ? 0 : 1;
    options.input_values[input.name] = Tensor::from_integers(type.dtype, evaluate(type.shape), {value});
  }

  const auto feed = [&](const Port& input) {
    const Type& type = input.value.type();
    const auto fitted = [&](Value x) { return b.broadcast(b.cast(x, type.dtype), type.shape); };
    if (call.inputs.contains(input.name)) return fitted(call.inputs.at(input.name));
    if (options.input_values.contains(input.name)) return b.constant(options.input_values.at(input.name));
    switch (role_of(input.name)) {
      case Role::Tokens: return fitted(call.tokens);
      case Role::Positions: return fitted(b.add(b.make(Iota{call.tokens.dim(0)}), b.dim_value(call.past)));
      case Role::Mask: return b.full(type, 1);
      default: return b.full(type, 0);
    }
  };
  const Graph model = onnx::import_model(files_, options);
  const Values outputs = inlined(b.graph(), model, feed);
  Results results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& output = model.outputs()[i].name;
    if (output == "logits") results.logits = outputs[i];
    if (const auto key = after_prefix(output, "present")) results.presents.emplace(*key, outputs[i]);
  }
  if (!results.logits || results.logits.rank() == 0 || !results.logits.dim(-1).is_constant() ||
      !is_float(results.logits.dtype()))
    fail("{}: a decoder has the output \"logits\", with a score for each token of its vocabulary", name());
  return results;
}

Value Exported::Results::present_for(std::string_view past) const {
  const auto found = presents.find(std::string(after_prefix(past, "past").value_or(past)));
  return found == presents.end() ? Value() : found->second;
}

}  // namespace ferrule::decode
