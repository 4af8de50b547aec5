#include "target/cuda/emit/source.hpp"

#include <cstring>

#include "base/byte_types.hpp"
#include "base/hash.hpp"

namespace ferrule::cuda {

std::string function_name(Fn fn) {
  const bool is_keyword = fn == Fn::Not || fn == Fn::And || fn == Fn::Or || fn == Fn::Xor;
  return format("math::{}{}", is_keyword ? "bit_" : "", name_of(fn));
}

std::string combiner_name(ReduceKind kind) {
  return function_name(kind == ReduceKind::Max    ? Fn::Max
                       : kind == ReduceKind::Min  ? Fn::Min
                       : kind == ReduceKind::Prod ? Fn::Mul
                                                  : Fn::Add);
}

std::string conversion_text(const std::vector<Instruction>& body, const Instruction& conversion,
                            const std::function<std::string(int)>& value) {
  const auto applies = [&](int at, Fn fn) {
    return body[at].code == Code::Apply && body[at].fn == fn && body[at].dtype == DType::F32;
  };
  int from = conversion.args[0];
  if (!is_byte_integer(conversion.dtype) || !applies(from, Fn::Nearbyint))
    return format("convert<{}>({})", name_of(conversion.dtype), value(from));
  from = body[from].args[0];
  // Saturation does its work.
  if (conversion.dtype == DType::U8 && applies(from, Fn::Relu)) from = body[from].args[0];
  return format("nearest_byte<{}>({})", name_of(conversion.dtype), value(from));
}

std::string literal_text(const Tensor& value) {
  uint64_t bits = 0;
  std::memcpy(&bits, value.data(), value.bytes());
  return format("from_bits<{}>({:#x})", name_of(value.dtype()), bits);
}

KernelSource assemble(const KernelParts& parts) {
  const auto text_named = [&](std::string_view name) {
    return format(
        "struct {0}_params {1};\nFERRULE_KERNEL{5}({0}, {2}, {3})(const FERRULE_IN_PLACE {0}_params p) "
        "{{\n{4}}}\n",
        name, parts.parameter, parts.threads, parts.registers != 0 ? parts.registers : parts.min_blocks,
        parts.body, parts.registers != 0 ? "_WITH_REGISTERS" : "");
  };
  const std::string name = format("{}_{}", parts.family, digest(text_named("")).substr(0, 20));
  return {name, {parts.header}, text_named(name)};
}

}  // namespace ferrule::cuda
