#include "target/cuda/emit/source.hpp"

#include "base/hash.hpp"

namespace ferrule::cuda {

KernelSource assemble(const KernelParts& parts) {
  const auto text_named = [&](std::string_view name) {
    return format("struct {0}_params {1};\nFERRULE_KERNEL({0}, {2}, {3})(const {0}_params p) {{\n{4}}}\n",
                  name, parts.parameter, parts.threads, parts.min_blocks, parts.body);
  };
  const std::string name = format("{}_{}", parts.family, digest(text_named("")).substr(0, 20));
  return {name, {parts.header}, text_named(name)};
}

}  // namespace ferrule::cuda
