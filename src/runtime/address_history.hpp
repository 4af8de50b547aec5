#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferrule {

/// A recording holds addresses, and making one costs several runs, whereas copying the inputs and outputs
/// costs a small part of one. So a caller's tensors are used in place only where the same ones keep coming.
class AddressHistory {
 public:
  static constexpr size_t most_entries = 8;

  /// Notes a run with the tensors that `key` stands for, and says whether they are worth a recording.
  bool meet(uint64_t key);

 private:
  struct Entry {
    uint64_t key = 0;
    int meetings = 0;
    bool is_trusted = false;
  };
  /// The latest first.
  std::vector<Entry> entries_;
  /// Doubles whenever a recording is lost, which bounds the time spent on them for any pattern of addresses.
  int meetings_needed_ = 2;
};

}  // namespace ferrule
