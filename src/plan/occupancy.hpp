#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace ferrule {

/// Which offsets of one block of memory are taken at which steps.
///
/// Two lifetimes overlap just if one starts within the other. So each node of a segment tree over the steps
/// keeps the offsets of the buffers that start in its span, and of those that last through it. A placement
/// then looks at a few merged lists, and not at every buffer.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), spans_(2 * static_cast<size_t>(steps)) {}

  /// Takes the lowest offset at which `bytes` are free from step `first` to step `last`.
  int64_t take(int64_t bytes, int first, int last);

 private:
  /// The end of each run of taken bytes, by its beginning. No two touch.
  using Runs = std::map<int64_t, int64_t>;
  struct Span {
    Runs starting, lasting;
  };

  size_t steps_;
  /// Node `i` has the children `2 i` and `2 i + 1`, and step `s` is node `steps_ + s`.
  std::vector<Span> spans_;
};

}  // namespace ferrule
