#include "api/variants.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "import/onnx/blame.hpp"
#include "ir/failed_guard.hpp"

namespace ferrule {
namespace {

std::string describe(const Bindings& sizes) {
  return join(sizes, ", ", [](const auto& size) { return format("{} = {}", size.first, size.second); });
}

/// The importer names them n1, n2, ...
bool is_computed_before(const std::string& a, const std::string& b) {
  return std::pair(a.size(), a) < std::pair(b.size(), b);
}

Dims open_shape(const std::string& input, int rank, Interval range) {
  Dims shape;
  for (int axis = 0; axis < rank; ++axis)
    shape.push_back(range.min == range.max ? range.min : Dim::symbol(format("{}_dim{}", input, axis), range));
  return shape;
}

}  // namespace

std::string Pins::key() const {
  std::string key;
  for (const auto& [name, rank] : ranks) key += format("rank {} {};", quote(name), rank);
  for (const auto& [name, size] : open_sizes) key += format("size {} {};", quote(name), size);
  for (const auto& [name, size] : computed_sizes) key += format("computed {} {};", name, size);
  for (const auto& [name, value] : values) {
    key += format("value {} {} {};", quote(name), ferrule::describe(value),
                  digest({value.data<char>(), static_cast<size_t>(value.bytes())}));
  }
  return key;
}

class Variants::Search {
 public:
  Search(Variants& variants, const Tensors& inputs, const Model::ReadInput& read)
      : variants_(variants), inputs_(inputs), read_(read) {}

  void run(const std::function<void(Variant&)>& use) {
    if (inputs_.size() != variants_.inputs_.size())
      fail("the model takes {} inputs but was given {}", variants_.inputs_.size(), inputs_.size());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!variants_.inputs_[i].has_rank) pins_.ranks[variants_.inputs_[i].name] = inputs_[i].rank();
    }
    for (;;) {
      const std::shared_ptr<Variant> variant = next();
      if (variant->obstacle) {
        if (!pin(*variant->obstacle, *variant)) throw InputError(variant->obstacle->what());
        continue;
      }
      try {
        const std::vector<Guard>& guards = variant->graph->guards();
        if (!guards.empty()) check_guards(guards, sizes_in(*variant));
        return use(*variant);
      } catch (const FailedGuard& failure) {
        if (!pin(failure, *variant)) fail("{}", first_failure_.value_or(failure.what()));
      }
    }
  }

 private:
  std::shared_ptr<Variant> next() const try {
    return variants_.find_or_import(pins_);
  } catch (const InputError& error) {
    Bindings sizes = pins_.open_sizes;
    sizes.insert(pins_.computed_sizes.begin(), pins_.computed_sizes.end());
    if (sizes.empty()) throw;
    fail("with {}: {}", describe(sizes), error.what());
  }

  /// Of the variant's open dimensions. Inputs that do not fit it are an InputError.
  Bindings sizes_in(const Variant& variant) const {
    if (!variants_.source_.compile.narrow_io) return variant.takes.bind(inputs_);
    Tensors types;
    for (size_t i = 0; i < inputs_.size(); ++i)
      types.emplace_back(variant.takes.inputs[i].type.dtype, inputs_[i].shape(), nullptr);
    return variant.takes.bind(types);
  }

  /// These return whether they pinned anything new.
  bool pin(const Undecided& obstacle, const Variant& variant) {
    const Bindings sizes = sizes_in(variant);
    bool is_new = false;
    const auto pin_size = [&](Dim size) {
      for (const Dim symbol : variables_of(size)) {
        if (is_bound(symbol, sizes))
          is_new |= pins_.open_sizes.emplace(symbol.symbol_name(), symbol.evaluate(sizes)).second;
      }
    };
    std::ranges::for_each(obstacle.sizes, pin_size);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto& [name, type] = variant.takes.inputs[i];
      if (!obstacle.values.contains(name) || pins_.values.contains(name)) continue;
      const Tensor value = read_ ? onnx::blaming(obstacle.what(), [&] { return read_(i); }) : inputs_[i];
      // A copy, since the caller may write to its own while a graph holds this.
      pins_.values[name] = value.cast(type.dtype).copy();
      std::ranges::for_each(type.shape, pin_size);
      is_new = true;
    }
    if (!is_new) pins_.open_sizes.insert(sizes.begin(), sizes.end());
    return is_new || !sizes.empty();
  }

  bool pin(const FailedGuard& failure, const Variant& variant) {
    const Bindings open = sizes_in(variant);
    Bindings sizes = failure.sizes;
    std::erase_if(sizes, [&](const auto& size) { return pins_.computed_sizes.contains(size.first); });
    // A size of 1 is the usual cause, and then the others may stay open.
    if (std::ranges::any_of(sizes, [](const auto& size) { return size.second == 1; }))
      std::erase_if(sizes, [](const auto& size) { return size.second != 1; });
    if (sizes.empty() || ++failures_ > most_failures) return false;

    // Knowing one size may spare the importer some reads, and so change the names of all later ones.
    for (const auto& size : sizes) {
      std::erase_if(pins_.computed_sizes, [&](const auto& pinned) {
        return open.contains(size.first) || is_computed_before(size.first, pinned.first);
      });
    }
    for (const auto& size : sizes)
      (open.contains(size.first) ? pins_.open_sizes : pins_.computed_sizes).insert(size);
    if (!first_failure_ && !pins_.computed_sizes.empty()) first_failure_ = failure.what();
    return true;
  }

  /// A size that differs from one trip of a loop to the next could be chased for ever.
  static constexpr int most_failures = 64;

  Variants& variants_;
  const Tensors& inputs_;
  const Model::ReadInput& read_;
  Pins pins_;
  int failures_ = 0;
  /// In the middle of a run. Later ones may speak only of our own pins.
  std::optional<std::string> first_failure_;
};

Variants::Variants(const Source& source)
    : source_(source), inputs_(source.inputs(source.import)), general_(import_with({})) {}

void Variants::search(const Tensors& inputs, const Model::ReadInput& read,
                      const std::function<void(Variant&)>& use) {
  Search(*this, inputs, read).run(use);
}

std::shared_ptr<Variant> Variants::import_with(const Pins& pins) const {
  auto variant = std::make_shared<Variant>();
  onnx::ImportOptions options = source_.import;
  for (const Declared& input : inputs_) {
    Type type = input.type;
    const auto rank = pins.ranks.find(input.name);
    if (rank != pins.ranks.end()) type.shape = open_shape(input.name, rank->second, options.open_dims);
    for (Dim& size : type.shape) size = substitute(size, pins.open_sizes);
    if (input.has_rank || rank != pins.ranks.end()) options.input_shapes[input.name] = type.shape;
    variant->takes.inputs.push_back({input.name, type});
  }
  for (const auto& [name, value] : pins.values) options.input_values[name] = value;
  options.computed_sizes = pins.computed_sizes;
  try {
    variant->graph = source_.graph(options);
  } catch (const Undecided& obstacle) {
    variant->obstacle = obstacle;
  }
  return variant;
}

std::shared_ptr<Variant> Variants::find_or_import(const Pins& pins) {
  const std::string key = pins.key();
  if (key.empty()) return general_;
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(kept_, [&](const auto& entry) { return entry.first == key; });
  if (known != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, known);
  } else {
    log(LogLevel::Debug, "Importing a variant: {}", key);
    kept_.emplace_front(key, import_with(pins));
    if (kept_.size() > most_kept) kept_.pop_back();
  }
  return kept_.front().second;
}

}  // namespace ferrule
