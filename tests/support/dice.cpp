#include "support/dice.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/hash.hpp"
#include "ops/builder.hpp"

namespace ferrule {

int seed_count(int usual) {
  const char* asked = std::getenv("FERRULE_TEST_SEEDS");
  return asked ? std::max(usual, std::stoi(asked)) : usual;
}

int64_t Dice::roll(int64_t low, int64_t high) {
  state_ = hash64(std::to_string(state_));
  return low + static_cast<int64_t>(state_ % static_cast<uint64_t>(high - low + 1));
}

Ints Dice::rolls(int64_t count, int64_t low, int64_t high) {
  Ints values(count);
  for (int64_t& value : values) value = roll(low, high);
  return values;
}

Ints Dice::permutation(int size) {
  Ints perm = identity_permutation(size);
  for (int i = 1; i < size; ++i) std::swap(perm[i], perm[roll(0, i)]);
  return perm;
}

}  // namespace ferrule
