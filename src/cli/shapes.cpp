#include "cli/shapes.hpp"

#include <algorithm>

#include "base/spelling.hpp"

namespace ferrule::cli {
namespace {

template <class Map>
std::optional<typename Map::mapped_type> find_in(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

/// As the importer names a dimension that the file does not.
std::string axis_name(const std::string& input, size_t axis) { return format("{}_dim{}", input, axis); }

class Settler {
 public:
  Settler(DeclaredInputs inputs, const ShapeFlags& flags, const NamedTensors& given)
      : inputs_(std::move(inputs)), flags_(flags), given_(given), asked_(flags.dim_params) {}

  SettledShapes settle() && {
    check_dim_params();
    for (onnx::DeclaredInput& input : inputs_) {
      if (!input.has_rank) learn_rank(input);
    }
    for (const auto& [name, shape] : flags_.input_shapes) learn_from_flag(name, shape);
    for (const auto& [name, tensor] : given_) learn_from_tensor(name, tensor.shape());
    for (const auto& [name, type, has_rank, has_dtype] : inputs_) {
      if (!has_rank) continue;
      Dims& shape = result_.shapes[name];
      for (int axis = 0; axis < type.rank(); ++axis)
        shape.push_back(settle_axis(name, axis, type.shape[axis]));
    }
    return std::move(result_);
  }

 private:
  void check_dim_params() const {
    std::vector<std::string> names;
    for (const onnx::DeclaredInput& input : inputs_) {
      for (Dim dim : input.type.shape) {
        if (dim.is_symbol()) names.push_back(dim.symbol_name());
      }
    }
    for (const auto& [name, range] : flags_.dim_params) {
      if (std::ranges::count(names, name) > 0) continue;
      fail<InputMismatch>("--dim-param: no input has a dimension named {}{}", quote(name),
                          did_you_mean(name, names));
    }
  }

  void learn_rank(onnx::DeclaredInput& input) const {
    const auto tensor = find_in(given_, input.name);
    const auto shape = find_in(flags_.input_shapes, input.name);
    input.has_rank = tensor || shape;
    if (!input.has_rank && flags_.batch) {
      fail<InputMismatch>("the model gives input {} no shape, so it needs --input or --input-dim",
                          quote(input.name));
    }
    const size_t rank = tensor ? tensor->shape().size() : shape ? shape->size() : 0;
    for (size_t axis = 0; axis < rank; ++axis)
      input.type.shape.push_back(Dim::symbol(axis_name(input.name, axis)));
  }

  /// A named dimension that is set on one input holds for the others too.
  void learn_from_flag(const std::string& name, const std::vector<Interval>& shape) {
    const Dims& declared = find_input(inputs_, name, "a shape flag").shape;
    if (shape.size() != declared.size()) {
      fail<InputMismatch>("input {} is {}, of rank {}, but its shape flag has rank {}", quote(name),
                          to_string(declared), declared.size(), shape.size());
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (declared[axis].is_symbol()) asked_.emplace(declared[axis].symbol_name(), shape[axis]);
    }
  }

  void learn_from_tensor(const std::string& name, const Shape& shape) {
    const Dims& declared = find_input(inputs_, name, "--input").shape;
    const auto refuse = [&](std::string_view why) {
      fail<InputMismatch>("input {} is {} but was given {}{}", quote(name), to_string(declared),
                          to_string(shape), why);
    };
    if (shape.size() != declared.size()) refuse("");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim dim = declared[axis];
      if (dim.is_symbol()) {
        const int64_t known = seen_.emplace(dim.symbol_name(), shape[axis]).first->second;
        if (known != shape[axis]) refuse(format(", and {} is already {}", to_string(dim), known));
      } else if (!flags_.input_shapes.contains(name) && dim != shape[axis]) {
        refuse("");
      }
    }
  }

  Dim settle_axis(const std::string& input, int axis, Dim declared) {
    const std::string place = axis_name(input, axis);
    const std::string name = declared.is_symbol() ? declared.symbol_name() : place;
    std::optional<Interval> asked;
    std::optional<int64_t> seen;
    if (const auto shape = find_in(flags_.input_shapes, input)) {
      asked = (*shape)[axis];
    } else if (declared.is_symbol()) {
      asked = asked_.contains(name) ? asked_.at(name) : flags_.default_range;
    } else {
      return declared;
    }
    if (const auto tensor = find_in(given_, input); tensor && !declared.is_symbol())
      seen = tensor->shape()[axis];
    if (declared.is_symbol()) seen = find_in(seen_, name);

    if (asked && asked->min != asked->max) {
      // One name cannot have two ranges.
      const bool clashes = ranges_.emplace(name, *asked).first->second != *asked;
      return keep_symbolic(clashes ? place : name, *asked, seen);
    }
    // Where the model fixes a size, a tensor must agree with the flag that overrides it.
    if (asked && !declared.is_symbol()) return asked->min;
    if (seen) {
      const bool overrides = asked && asked->min != *seen;
      return fix(name, *seen,
                 overrides ? format("--input, which overrides a shape flag's {}", asked->min) : "--input");
    }
    if (asked) return fix(name, asked->min, "a shape flag");
    return flags_.batch ? fix(name, *flags_.batch, "--batch") : declared;
  }

  Dim fix(const std::string& name, int64_t size, std::string_view source) {
    decide(format("Open dimension {} is {}, from {}", quote(name), size, source));
    return size;
  }

  Dim keep_symbolic(const std::string& name, Interval range, std::optional<int64_t> seen) {
    const int64_t batch = flags_.batch.value_or(1);
    const int64_t size = seen.value_or(std::clamp(batch, range.min, range.max));
    const std::string_view source = seen            ? "--input"
                                    : size == batch ? "--batch"
                                                    : "its range, which excludes --batch";
    decide(format("Open dimension {} stays symbolic; it runs as {}, from {}", quote(name), size, source));
    result_.bindings[name] = size;
    return Dim::symbol(name, range);
  }

  void decide(const std::string& decision) {
    if (std::ranges::count(result_.decisions, decision) == 0) result_.decisions.push_back(decision);
  }

  DeclaredInputs inputs_;
  const ShapeFlags& flags_;
  const NamedTensors& given_;
  // By the name of a dimension: what the flags ask, what the tensors show, and the symbols made so far.
  std::map<std::string, Interval> asked_;
  std::map<std::string, int64_t> seen_;
  std::map<std::string, Interval> ranges_;
  SettledShapes result_;
};

}  // namespace

const Type& find_input(const DeclaredInputs& inputs, const std::string& name, std::string_view source) {
  std::vector<std::string> names;
  for (const onnx::DeclaredInput& input : inputs) {
    if (input.name == name) return input.type;
    names.push_back(input.name);
  }
  fail<InputMismatch>("{} names {}, which is not an input of the model{}", source, quote(name),
                      did_you_mean(name, names));
}

SettledShapes settle_shapes(const DeclaredInputs& inputs, const ShapeFlags& flags,
                            const NamedTensors& given) {
  return Settler(inputs, flags, given).settle();
}

}  // namespace ferrule::cli
