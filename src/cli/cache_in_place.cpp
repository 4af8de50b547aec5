#include "cli/cache_in_place.hpp"

#include <algorithm>

#include "decode/decoder.hpp"
#include "ops/evaluate.hpp"

namespace ferrule::cli {
namespace {

using decode::Role;

/// The cache decides what a mask and the positions are, so a file that says otherwise would be ignored.
void require_all(const NamedTensors& given, Role role, int64_t value) {
  for (const auto& [name, tensor] : given) {
    if (decode::role_of(name) != role) continue;
    if (std::ranges::count(tensor.to_reals(), static_cast<double>(value)) != tensor.size())
      fail<InputMismatch>("with --cache-in-place, input {} can hold only {}", quote(name), value);
  }
}

}  // namespace

LoadedModel with_cache_in_place(const LoadedModel& model, const Options& options) {
  if (options.source->format != Source::Format::Onnx) fail("--cache-in-place is for ONNX decoders");
  const decode::Exported exported(options.source->files);
  NamedTensors inputs;
  for (size_t i = 0; Tensor & tensor : make_inputs(model, options))
    inputs[model.graph.inputs()[i++].name] = std::move(tensor);
  const Tensor& token = inputs.at("input_ids");
  if (token.size() != 1)
    fail<InputMismatch>("--cache-in-place reads one token, but \"input_ids\" is {}", describe(token));

  LoadedModel step = {.import_ms = model.import_ms};
  std::vector<Signature::Entry> extras, caches;
  for (const onnx::DeclaredInput& extra : exported.extras()) {
    const Tensor& tensor = step.given[extra.name] = inputs.at(extra.name);
    extras.push_back({extra.name, {tensor.dtype(), to_dims(tensor.shape())}});
  }
  std::optional<int64_t> length;
  for (const onnx::DeclaredInput& declared : exported.pasts()) {
    const Tensor& past = inputs.at(declared.name);
    const auto axis = std::ranges::find(declared.type.shape, 0) - declared.type.shape.begin();
    if (axis == past.rank())
      fail("--cache-in-place needs a past of open length, but {} has none", quote(declared.name));
    if (length.value_or(past.shape()[axis]) != past.shape()[axis] || past.shape()[axis] == 0)
      fail<InputMismatch>("--cache-in-place needs pasts of one length above 0, but {} is {}",
                          quote(declared.name), describe(past));
    length = past.shape()[axis];
    Pad room = {Dims(past.rank()), Dims(past.rank())};
    room.after[axis] = 1;
    step.given[declared.name] = evaluate(room, {past, Tensor::from_reals(past.dtype(), {}, {0.0})})[0];
    caches.push_back({declared.name, {past.dtype(), to_dims(past.shape())}});
    caches.back().type.shape[axis] = decode::cache_capacity();
  }
  if (!length) fail("--cache-in-place needs a decoder with past keys and values, and this model takes none");
  require_all(model.given, Role::Mask, 1);
  require_all(model.given, Role::Positions, *length);

  std::vector<Guard> limits;
  step.graph = decode::step_in_place(exported, extras, caches, limits);
  check_guards(limits, {{decode::past_length().symbol_name(), *length}});
  step.bindings[decode::cache_capacity().symbol_name()] = *length + 1;
  step.given[std::string(decode::token_input)] = token.cast(DType::I64).reshaped({1});
  step.given[std::string(decode::length_input)] = Tensor::from_integers(DType::I64, {1}, {*length});
  return step;
}

}  // namespace ferrule::cli
