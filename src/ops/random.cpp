#include "ops/random.hpp"

#include <random>

#include "ops/infer.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {

Type infer(const Random& op, const Types& inputs) { return {DType::F64, infer(Iota{op.size}, inputs).shape}; }

void run_loops(const Random& op, const Operands& at) {
  std::mt19937 words(static_cast<uint32_t>(op.seed));
  for (double& number : std::span(at.output.data<double>(), at.output.size())) {
    const uint64_t high = words() >> 5, low = words() >> 6;
    number = static_cast<double>(high << 26 | low) * 0x1p-53;
  }
}

}  // namespace ferrule
