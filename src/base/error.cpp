#include "base/error.hpp"

namespace ferrule {

void fail_invariant(const char* condition, const char* file, int line) {
  fail<InternalError>("internal error at {}:{}: {}; please report this", file, line, condition);
}

}  // namespace ferrule
