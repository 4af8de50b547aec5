// Custom operators whose functions are a user's C functions.
#include "ops/custom.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "capi/status.hpp"
#include "capi/tensor.hpp"

namespace ferrule::capi {
namespace {

/// What a user's function is given, with all that the `ferrule_call_` functions need.
class Call : public ferrule_call {
 public:
  static Call& behind(const ferrule_call* call) {
    return const_cast<Call&>(static_cast<const Call&>(required(call, "call")));
  }

  /// `operands` are the inputs that the node does not leave out.
  void describe(const CustomNode& node, std::span<const ferrule_tensor> operands) {
    auto next = operands.begin();
    for (const bool is_given : node.has_input) inputs_.push_back(is_given ? *next++ : ferrule_tensor{});
    strings_.reserve(node.attributes.size());
    for (const auto& [name, value, strings] : node.attributes) {
      ferrule_attribute& attribute = attributes_.emplace_back(ferrule_attribute{name.c_str(), expose(value)});
      if (!strings) continue;
      std::vector<const char*>& pointers = strings_.emplace_back();
      for (const std::string& text : *strings) pointers.push_back(text.c_str());
      // So that an empty list has an address too.
      pointers.push_back(nullptr);
      attribute.value.dtype = FERRULE_NONE;
      attribute.strings = pointers.data();
    }
    node_name = node.name.c_str();
    inputs = inputs_.data();
    input_count = inputs_.size();
    output_count = node.output_count;
    attribute_count = attributes_.size();
  }

  std::span<const ferrule_attribute> attributes() const { return attributes_; }

  /// Tokens are scattered, so that ordinary arithmetic on one gives no other.
  int64_t token_for(Dim size) {
    if (size.is_constant()) return size.value();
    const auto token = FERRULE_OPEN_SIZE_LIMIT - 1 - static_cast<int64_t>(hash64(to_string(size)) >> 5);
    open_sizes_[token] = size;
    return token;
  }

  Dim size_of(int64_t token) const {
    if (const auto found = open_sizes_.find(token); found != open_sizes_.end()) return found->second;
    // No sum, product or quotient of a token comes this near to 0, but by accident.
    constexpr int64_t largest_plain = int64_t{1} << 48;
    if (token < -largest_plain || token > largest_plain)
      fail("{} is no size; an open size can only be copied, or given to ferrule_call_combine_sizes", token);
    return token;
  }

  /// Only a shape function's call has any.
  std::vector<std::optional<Type>> results;

 private:
  std::vector<ferrule_tensor> inputs_;
  std::vector<ferrule_attribute> attributes_;
  std::vector<std::vector<const char*>> strings_;
  std::map<int64_t, Dim> open_sizes_;
};

std::vector<ferrule_tensor> expose_all(const Tensors& tensors, ferrule_memory memory) {
  std::vector<ferrule_tensor> exposed;
  for (const Tensor& tensor : tensors) exposed.push_back(expose(tensor, memory));
  return exposed;
}

class UsersOperator final : public CustomOperator {
 public:
  struct Functions {
    ferrule_operator_function shape, on_host, on_gpu;
    bool is_recordable;
    void* user;
  };

  explicit UsersOperator(const Functions& functions) : functions_(functions) {}
  UsersOperator(const UsersOperator&) = delete;
  ~UsersOperator() override {
    if (release != nullptr) release(functions_.user);
  }

  Abilities abilities() const override {
    return {functions_.on_host != nullptr, functions_.on_gpu != nullptr, functions_.is_recordable};
  }

  Types infer(const CustomNode& node, const Types& inputs) const override {
    Call call = {};
    std::vector<Ints> shapes(inputs.size());
    std::vector<ferrule_tensor> operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (const Dim size : inputs[i].shape) shapes[i].push_back(call.token_for(size));
      operands.push_back(
          {.dtype = code_of(inputs[i].dtype), .rank = inputs[i].rank(), .shape = shapes[i].data()});
    }
    call.describe(node, operands);
    call.results.resize(node.output_count);
    call_back([&] { return functions_.shape(functions_.user, &call); });
    Types types;
    for (const std::optional<Type>& result : call.results) {
      if (!result) fail("its shape function did not set output {}", types.size());
      types.push_back(*result);
    }
    return types;
  }

  void run_on_host(const CustomNode& node, const Tensors& inputs, const Tensors& outputs) const override {
    run(functions_.on_host, node, inputs, outputs, FERRULE_MEMORY_HOST, nullptr);
  }

  void run_on_gpu(const CustomNode& node, const Tensors& inputs, const Tensors& outputs,
                  void* stream) const override {
    run(functions_.on_gpu, node, inputs, outputs, FERRULE_MEMORY_GPU, stream);
  }

  void (*release)(void*) = nullptr;

 private:
  void run(ferrule_operator_function function, const CustomNode& node, const Tensors& inputs,
           const Tensors& outputs, ferrule_memory memory, void* stream) const {
    const std::vector<ferrule_tensor> results = expose_all(outputs, memory);
    Call call = {};
    call.describe(node, expose_all(inputs, memory));
    call.outputs = results.data();
    call.stream = stream;
    try {
      call_back([&] { return function(functions_.user, &call); });
    } catch (const InputError& error) {
      // The runtime names the node only in a RunError.
      fail("node {}: {}", quote(node.name), error.what());
    }
  }

  Functions functions_;
};

std::string checked_domain(const char* domain) {
  const std::string name = required_text(domain, "domain");
  return name == "ai.onnx" ? "" : name;
}

Dim combine(ferrule_size_op op, Dim a, Dim b) {
  switch (op) {
    case FERRULE_SIZE_ADD: return a + b;
    case FERRULE_SIZE_SUBTRACT: return a - b;
    case FERRULE_SIZE_MULTIPLY: return a * b;
    case FERRULE_SIZE_DIVIDE:
      if (b == 0) fail("a size is divided by 0");
      return floor_div(a, b);
    case FERRULE_SIZE_MIN: return min(a, b);
    case FERRULE_SIZE_MAX: return max(a, b);
    default: fail("{} is not a ferrule_size_op", op);
  }
}

}  // namespace
}  // namespace ferrule::capi

using namespace ferrule;
using namespace ferrule::capi;

const ferrule_attribute* ferrule_call_attribute(const ferrule_call* call, size_t index) {
  return call != nullptr && index < call->attribute_count ? &Call::behind(call).attributes()[index] : nullptr;
}

const ferrule_attribute* ferrule_call_find_attribute(const ferrule_call* call, const char* name) {
  if (call == nullptr || name == nullptr) return nullptr;
  for (const ferrule_attribute& attribute : Call::behind(call).attributes()) {
    if (std::string_view(attribute.name) == name) return &attribute;
  }
  return nullptr;
}

ferrule_status ferrule_call_set_output(const ferrule_call* call, size_t index, ferrule_dtype dtype,
                                       const int64_t* shape, int32_t rank) {
  return guarded([&] {
    Call& whole = Call::behind(call);
    if (whole.results.empty()) fail("only a shape function sets outputs");
    if (index >= whole.results.size()) fail("the node has no output {}", index);
    Type type = {dtype_of(dtype)};
    for (const int64_t size : required_array(shape, checked_rank(rank), "shape")) {
      if (known_lt(type.shape.emplace_back(whole.size_of(size)), 0))
        fail("output {} is given a negative size", index);
    }
    whole.results[index] = std::move(type);
  });
}

ferrule_status ferrule_call_combine_sizes(const ferrule_call* call, ferrule_size_op op, int64_t a, int64_t b,
                                          int64_t* result) {
  return guarded([&] {
    Call& whole = Call::behind(call);
    required(result, "result") = whole.token_for(combine(op, whole.size_of(a), whole.size_of(b)));
  });
}

ferrule_status ferrule_register_operator(const char* domain, const char* name,
                                         ferrule_operator_function shape, ferrule_operator_function on_host,
                                         ferrule_operator_function on_gpu, uint32_t flags, void* user,
                                         void (*release)(void* user)) {
  return guarded([&] {
    if (required_text(name, "name").empty()) fail("an operator needs a name");
    if (shape == nullptr || (on_host == nullptr && on_gpu == nullptr))
      fail("operator {} needs a shape function, and one for the host or the GPU", quote(name));
    if ((flags & ~uint32_t{FERRULE_OPERATOR_RECORDABLE}) != 0) fail("{:#x} has unknown flags", flags);
    const auto definition =
        std::make_shared<UsersOperator>(UsersOperator::Functions{shape, on_host, on_gpu, flags != 0, user});
    register_operator(checked_domain(domain), name, definition);
    definition->release = release;
  });
}

ferrule_status ferrule_unregister_operator(const char* domain, const char* name) {
  return guarded([&] {
    if (!register_operator(checked_domain(domain), required_text(name, "name"), nullptr))
      fail("no operator {} is registered in domain {}", quote(name), quote(domain));
  });
}
