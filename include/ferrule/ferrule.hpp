/// Ferrule for C++17 and later: the C interface with lifetimes and exceptions. ferrule.h says what each call
/// means. A Tensor and a Program share what they hold with their copies.
#ifndef FERRULE_FERRULE_HPP
#define FERRULE_FERRULE_HPP

#include <algorithm>
#include <functional>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ferrule.h"

namespace ferrule {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(ferrule_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  ferrule_status status() const { return status_; }

 private:
  ferrule_status status_;
};

struct InputError : Error {
  explicit InputError(const std::string& message) : Error(FERRULE_INPUT_ERROR, message) {}
};

struct RunError : Error {
  explicit RunError(const std::string& message, ferrule_status status = FERRULE_RUN_ERROR)
      : Error(status, message) {}
};

struct OutOfMemory : RunError {
  explicit OutOfMemory(const std::string& message) : RunError(message, FERRULE_OUT_OF_MEMORY) {}
};

struct Cancelled : Error {
  explicit Cancelled(const std::string& message) : Error(FERRULE_CANCELLED, message) {}
};

/// Throws what the status of a C call stands for.
inline void check(ferrule_status status) {
  switch (status) {
    case FERRULE_OK: return;
    case FERRULE_INPUT_ERROR: throw InputError(ferrule_last_error());
    case FERRULE_RUN_ERROR: throw RunError(ferrule_last_error());
    case FERRULE_OUT_OF_MEMORY: throw OutOfMemory(ferrule_last_error());
    case FERRULE_CANCELLED: throw Cancelled(ferrule_last_error());
    default: throw Error(status, ferrule_last_error());
  }
}

using Shape = std::vector<int64_t>;

/// FERRULE_F32 for float, and so on.
template <class T>
constexpr ferrule_dtype dtype_of() {
  using Plain = std::remove_cv_t<T>;
  static_assert(std::is_arithmetic_v<Plain> && sizeof(Plain) <= 8,
                "name this element type by its ferrule_dtype");
  constexpr ferrule_dtype integers[2][4] = {{FERRULE_U8, FERRULE_U16, FERRULE_U32, FERRULE_U64},
                                            {FERRULE_I8, FERRULE_I16, FERRULE_I32, FERRULE_I64}};
  if (std::is_same_v<Plain, bool>) return FERRULE_BOOL;
  if (std::is_floating_point_v<Plain>) return sizeof(Plain) == 4 ? FERRULE_F32 : FERRULE_F64;
  return integers[std::is_signed_v<Plain>][__builtin_ctz(sizeof(Plain))];
}

/// A view of your memory, or the owner of some that the library allocated.
class Tensor {
 public:
  /// Blank: as an output, it asks for a result in this memory.
  explicit Tensor(ferrule_memory memory = FERRULE_MEMORY_HOST) : memory_(memory) {}

  Tensor(ferrule_dtype dtype, const void* data, Shape shape, ferrule_memory memory = FERRULE_MEMORY_HOST,
         Shape strides = {})
      : data_(const_cast<void*>(data)),
        dtype_(dtype),
        shape_(std::move(shape)),
        strides_(std::move(strides)),
        memory_(memory) {
    if (!strides_.empty() && strides_.size() != shape_.size())
      throw InputError("there must be a stride for each axis");
  }

  template <class T>
  Tensor(T* data, Shape shape, ferrule_memory memory = FERRULE_MEMORY_HOST, Shape strides = {})
      : Tensor(dtype_of<T>(), data, std::move(shape), memory, std::move(strides)) {}

  static Tensor view(const ferrule_tensor& tensor) {
    Tensor result = {
        tensor.dtype, tensor.data, Shape(tensor.shape, tensor.shape + tensor.rank), tensor.memory,
        tensor.strides != nullptr ? Shape(tensor.strides, tensor.strides + tensor.rank) : Shape()};
    result.device_ = tensor.device;
    return result;
  }

  /// Takes over the storage of one that the library allocated.
  static Tensor adopt(const ferrule_tensor& tensor) {
    const std::shared_ptr<void> owner(nullptr,
                                      [owned = tensor](void*) mutable { ferrule_tensor_free(&owned); });
    Tensor result = view(tensor);
    result.owner_ = owner;
    return result;
  }

  static Tensor allocate(ferrule_dtype dtype, const Shape& shape,
                         ferrule_memory memory = FERRULE_MEMORY_HOST) {
    ferrule_tensor tensor = {};
    check(ferrule_tensor_allocate(dtype, shape.data(), static_cast<int32_t>(shape.size()), memory, &tensor));
    return adopt(tensor);
  }

  ferrule_dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// Empty if it is dense.
  const Shape& strides() const { return strides_; }
  ferrule_memory memory() const { return memory_; }

  int64_t size() const {
    int64_t count = 1;
    for (const int64_t size : shape_) count *= size;
    return count;
  }

  /// Any T but void must be the element type.
  template <class T = void>
  T* data() const {
    if constexpr (!std::is_void_v<T>) {
      if (dtype_of<T>() != dtype_)
        throw InputError(std::string("the tensor is not of ") + ferrule_dtype_name(dtype_of<T>()));
    }
    return static_cast<T*>(data_);
  }

  void copy_from(const Tensor& source) const {
    const ferrule_tensor to = get(), from = source.get();
    check(ferrule_tensor_copy(&to, &from));
  }

  /// A dense copy.
  Tensor copy_to(ferrule_memory memory) const {
    Tensor copy = allocate(dtype_, shape_, memory);
    copy.copy_from(*this);
    return copy;
  }

  /// Points into this object.
  ferrule_tensor get() const {
    return {data_,
            dtype_,
            static_cast<int32_t>(shape_.size()),
            shape_.data(),
            strides_.empty() ? nullptr : strides_.data(),
            memory_,
            device_,
            nullptr};
  }

 private:
  void* data_ = nullptr;
  ferrule_dtype dtype_ = FERRULE_NONE;
  Shape shape_, strides_;
  ferrule_memory memory_;
  int32_t device_ = 0;
  std::shared_ptr<void> owner_;
};

using Tensors = std::vector<Tensor>;

class Options {
 public:
  Options() {
    ferrule_options* created = nullptr;
    check(ferrule_options_create(&created));
    handle_.reset(created);
  }

  Options& format(ferrule_format format) { return set(ferrule_options_set_format, format); }
  Options& target(ferrule_target target) { return set(ferrule_options_set_target, target); }
  Options& precision(ferrule_dtype precision) { return set(ferrule_options_set_precision, precision); }
  Options& narrow_io(bool on) { return set(ferrule_options_set_narrow_io, on); }
  Options& fast_math(bool on) { return set(ferrule_options_set_fast_math, on); }
  Options& exhaustive_tune(bool on) { return set(ferrule_options_set_exhaustive_tune, on); }
  Options& threads(int32_t threads) { return set(ferrule_options_set_threads, threads); }
  Options& quantization(ferrule_dtype dtype) { return set(ferrule_options_set_quantization, dtype); }
  Options& weight_quantization(ferrule_dtype dtype, int64_t group_size = 0) {
    return set(ferrule_options_set_weight_quantization, dtype, group_size);
  }
  Options& calibration_sample(const std::vector<std::pair<std::string, Tensor>>& inputs) {
    std::vector<const char*> names;
    std::vector<ferrule_tensor> tensors;
    for (const auto& [name, tensor] : inputs) names.push_back(name.c_str()), tensors.push_back(tensor.get());
    return set(ferrule_options_add_calibration_sample, names.data(), tensors.data(), inputs.size());
  }
  Options& calibration_folder(const std::string& path) {
    return set(ferrule_options_set_calibration_folder, path.c_str());
  }
  Options& calibration_method(ferrule_calibration_method method) {
    return set(ferrule_options_set_calibration_method, method);
  }
  Options& input_dims(const std::string& input, const std::vector<ferrule_dim>& dims) {
    return set(ferrule_options_set_input_shape, input.c_str(), dims.data(),
               static_cast<int32_t>(dims.size()));
  }
  Options& input_shape(const std::string& input, const Shape& shape) {
    std::vector<ferrule_dim> dims;
    for (const int64_t size : shape) dims.push_back({size, size, nullptr});
    return input_dims(input, dims);
  }
  Options& dim(const std::string& name, int64_t min, int64_t max) {
    return set(ferrule_options_set_dim, name.c_str(), min, max);
  }
  Options& default_dim(int64_t min, int64_t max) { return set(ferrule_options_set_default_dim, min, max); }
  Options& data_folder(const std::string& path) { return set(ferrule_options_set_data_folder, path.c_str()); }
  Options& tf_output(const std::string& name) { return set(ferrule_options_add_tf_output, name.c_str()); }
  Options& tf_channels_first(bool on) { return set(ferrule_options_set_tf_channels_first, on); }
  Options& note(const std::string& note) { return set(ferrule_options_set_note, note.c_str()); }

  ferrule_options* get() const { return handle_.get(); }

 private:
  template <class Setter, class... Values>
  Options& set(Setter setter, Values... values) {
    check(setter(get(), values...));
    return *this;
  }

  std::unique_ptr<ferrule_options, void (*)(ferrule_options*)> handle_{nullptr, ferrule_options_free};
};

namespace detail {

inline std::string take(void* bytes, size_t size) {
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, ferrule_free);
  return {static_cast<const char*>(bytes), size};
}

/// The text that a C call returns through its last argument.
template <class Function, class... Arguments>
std::string text_from(Function function, Arguments... arguments) {
  char* text = nullptr;
  check(function(arguments..., &text));
  return take(text, std::char_traits<char>::length(text));
}

inline std::vector<ferrule_tensor> plain(const Tensors& tensors) {
  std::vector<ferrule_tensor> result(tensors.size());
  std::transform(tensors.begin(), tensors.end(), result.begin(), std::mem_fn(&Tensor::get));
  return result;
}

}  // namespace detail

inline std::string describe_target(ferrule_target target) {
  return detail::text_from(ferrule_target_describe, target);
}

class Program {
 public:
  /// Compiles a model, or loads a saved program.
  explicit Program(const std::string& path, const Options& options = Options()) {
    ferrule_program* created = nullptr;
    check(ferrule_compile(path.c_str(), options.get(), &created));
    handle_.reset(created, ferrule_program_free);
  }

  static Program from_bytes(std::string_view bytes, const Options& options = Options()) {
    ferrule_program* created = nullptr;
    check(ferrule_compile_bytes(bytes.data(), bytes.size(), options.get(), &created));
    Program program;
    program.handle_.reset(created, ferrule_program_free);
    return program;
  }

  void save(const std::string& path) const { check(ferrule_program_save(get(), path.c_str())); }
  std::string save_bytes() const {
    void* bytes = nullptr;
    size_t size = 0;
    check(ferrule_program_save_bytes(get(), &bytes, &size));
    return detail::take(bytes, size);
  }

  /// What they point to lasts as long as the program.
  std::vector<ferrule_port> inputs() const { return ports(ferrule_program_input); }
  std::vector<ferrule_port> outputs() const { return ports(ferrule_program_output); }
  ferrule_target target() const { return ferrule_program_target(get()); }
  std::string note() const { return ferrule_program_note(get()); }
  std::vector<std::string> wide_nodes() const {
    std::vector<std::string> names;
    while (const char* name = ferrule_program_wide_node(get(), names.size())) names.emplace_back(name);
    return names;
  }
  std::string describe() const { return detail::text_from(ferrule_program_describe, get()); }

  /// Without `outputs`, the results are allocated on the host. Otherwise it returns those, each blank one
  /// replaced by a result.
  Tensors run(const Tensors& inputs, Tensors outputs = {}) const {
    return run_by(ferrule_run, inputs, std::move(outputs));
  }
  Tensors run_async(const Tensors& inputs, Tensors outputs, void* stream) const {
    return run_by(ferrule_run_async, inputs, std::move(outputs), stream);
  }
  void wait() const { check(ferrule_program_wait(get())); }

  /// JSON.
  std::string profile(const Tensors& inputs, int64_t iterations = 100) const {
    return detail::text_from(ferrule_program_profile, get(), detail::plain(inputs).data(), inputs.size(),
                             iterations);
  }

  ferrule_program* get() const { return handle_.get(); }

 private:
  Program() = default;

  std::vector<ferrule_port> ports(const ferrule_port* (*at)(const ferrule_program*, size_t)) const {
    std::vector<ferrule_port> all;
    while (const ferrule_port* port = at(get(), all.size())) all.push_back(*port);
    return all;
  }

  template <class Function, class... Stream>
  Tensors run_by(Function function, const Tensors& inputs, Tensors outputs, Stream... stream) const {
    if (outputs.empty()) outputs.resize(ferrule_program_output_count(get()));
    std::vector<ferrule_tensor> results = detail::plain(outputs);
    check(function(get(), detail::plain(inputs).data(), inputs.size(), results.data(), results.size(),
                   stream...));
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].storage != nullptr) outputs[i] = Tensor::adopt(results[i]);
    }
    return outputs;
  }

  std::shared_ptr<ferrule_program> handle_;
};

/// An empty list means none.
struct ConvWindow {
  Shape pads = {}, strides = {}, dilations = {};
  int64_t groups = 1;
};

class Convolution {
 public:
  Convolution(ferrule_conv_direction direction, const Tensor& x, const Tensor& w, const Tensor& y,
              const ConvWindow& window = {}, const Options& options = Options()) {
    const auto list = [&](const Shape& values, size_t per_axis) {
      if (!values.empty() && values.size() + 2 * per_axis != x.shape().size() * per_axis)
        throw InputError("each spatial axis needs two pads, a stride and a dilation");
      return values.empty() ? nullptr : values.data();
    };
    const ferrule_tensor tensors[] = {x.get(), w.get(), y.get()};
    ferrule_conv* created = nullptr;
    check(ferrule_conv_create(direction, &tensors[0], &tensors[1], &tensors[2], list(window.pads, 2),
                              list(window.strides, 1), list(window.dilations, 1), window.groups,
                              options.get(), &created));
    handle_.reset(created, ferrule_conv_free);
  }

  std::vector<const ferrule_conv_solution*> find(ferrule_effort effort = FERRULE_EFFORT_FIND,
                                                 size_t most = 32) const {
    std::vector<const ferrule_conv_solution*> solutions(most);
    check(ferrule_conv_find(get(), effort, solutions.data(), most, &most));
    solutions.resize(most);
    return solutions;
  }

  void run(void* x, void* w, void* y, const ferrule_conv_solution* solution = nullptr, void* stream = nullptr,
           void* workspace = nullptr, int64_t workspace_bytes = 0) const {
    check(ferrule_conv_run(get(), solution, x, w, y, workspace, workspace_bytes, stream));
  }

  ferrule_conv* get() const { return handle_.get(); }

 private:
  std::shared_ptr<ferrule_conv> handle_;
};

/// One node, as an operator's functions see it.
class Call {
 public:
  explicit Call(const ferrule_call& call) : call_(call) {}

  std::string_view node_name() const { return call_.node_name; }
  size_t input_count() const { return call_.input_count; }
  size_t output_count() const { return call_.output_count; }
  /// Blank if the node leaves it out.
  Tensor input(size_t i) const { return i < input_count() ? Tensor::view(call_.inputs[i]) : Tensor(); }
  Tensor output(size_t i) const {
    if (call_.outputs == nullptr || i >= output_count()) throw InputError("there is no such output");
    return Tensor::view(call_.outputs[i]);
  }
  void* stream() const { return call_.stream; }

  /// Null if the node has none of that name.
  const ferrule_attribute* attribute(const char* name) const {
    return ferrule_call_find_attribute(&call_, name);
  }
  /// A single int64_t or float.
  template <class T>
  T number(const char* name, T absent) const {
    const ferrule_attribute* found = attribute(name);
    if (found == nullptr) return absent;
    if (found->value.rank != 0 || found->value.dtype != dtype_of<T>())
      throw InputError(std::string("attribute ") + name + " must be one " +
                       ferrule_dtype_name(dtype_of<T>()));
    return *static_cast<const T*>(found->value.data);
  }

  // For a shape function.

  void set_output(size_t i, ferrule_dtype dtype, const Shape& shape) const {
    check(ferrule_call_set_output(&call_, i, dtype, shape.data(), static_cast<int32_t>(shape.size())));
  }
  int64_t combine(ferrule_size_op op, int64_t a, int64_t b) const {
    int64_t result = 0;
    check(ferrule_call_combine_sizes(&call_, op, a, b, &result));
    return result;
  }

  const ferrule_call* get() const { return &call_; }

 private:
  const ferrule_call& call_;
};

/// What its functions throw comes back from the compile or the run, as an Error with the same message.
struct Operator {
  using Function = std::function<void(const Call&)>;
  Function shape = nullptr, on_host = nullptr, on_gpu = nullptr;
  bool is_recordable = false;
};

namespace detail {

template <Operator::Function Operator::*Member>
ferrule_status call_operator(void* user, const ferrule_call* call) noexcept {
  try {
    (static_cast<Operator*>(user)->*Member)(Call(*call));
    return FERRULE_OK;
  } catch (const Error& error) {
    return ferrule_fail(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return ferrule_fail(FERRULE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return ferrule_fail(FERRULE_RUN_ERROR, error.what());
  } catch (...) {
    return ferrule_fail(FERRULE_RUN_ERROR, "an exception of an unknown type");
  }
}

}  // namespace detail

inline void register_operator(const std::string& domain, const std::string& name, Operator definition) {
  auto* owned = new Operator(std::move(definition));
  const auto release = [](void* user) { delete static_cast<Operator*>(user); };
  const ferrule_status status = ferrule_register_operator(
      domain.c_str(), name.c_str(), owned->shape ? &detail::call_operator<&Operator::shape> : nullptr,
      owned->on_host ? &detail::call_operator<&Operator::on_host> : nullptr,
      owned->on_gpu ? &detail::call_operator<&Operator::on_gpu> : nullptr,
      owned->is_recordable ? FERRULE_OPERATOR_RECORDABLE : 0, owned, release);
  if (status != FERRULE_OK) release(owned);
  check(status);
}

inline void unregister_operator(const std::string& domain, const std::string& name) {
  check(ferrule_unregister_operator(domain.c_str(), name.c_str()));
}

}  // namespace v1
}  // namespace ferrule

#endif
