#pragma once

namespace ferrule {

/// A key whose score is lowered by this much gets no weight beside one that is not masked. Unlike minus
/// infinity, it still gets its share in a row where every key is masked.
inline constexpr double masking_fill = -1e4;

}  // namespace ferrule
