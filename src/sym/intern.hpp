// The one object for each formula. It normally lasts as long as the process, which is what makes a Dim a
// plain value. Work that is redone for every size would then add formulas without end, so it takes a lease.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

namespace ferrule {

struct Interned;

/// A new object, and the interned ones that it points to.
struct Made {
  std::shared_ptr<const void> object;
  std::vector<const void*> parts;
};

/// Finds or makes the one object for a key. `make` must intern nothing.
const void* intern_object(std::string key, const std::function<Made()>& make);

/// Holds the formulas that `run` met. Those that nothing else has met go with it, so every Dim that the work
/// computed must be gone by then.
class FormulaLease {
 public:
  FormulaLease() = default;
  FormulaLease(const FormulaLease&) = delete;
  ~FormulaLease();

  /// Covers this thread alone.
  void run(const std::function<void()>& work);

 private:
  friend const void* intern_object(std::string key, const std::function<Made()>& make);
  std::unordered_set<Interned*> held_;
};

}  // namespace ferrule
