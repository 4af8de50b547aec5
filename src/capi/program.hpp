#pragma once

#include <list>

#include "api/model.hpp"
#include "capi/lanes.hpp"
#include "capi/storage.hpp"

namespace ferrule::capi {

/// What one run has to itself.
struct Lane {
  /// A model that has a program for each value of an input would otherwise keep scratch memory for all.
  static constexpr size_t most_contexts = 8;

  /// Puts it first.
  Context& context_for(const std::shared_ptr<const Program>& program);

  /// The latest first.
  std::list<Context> contexts;
  /// A run's lists, kept here so that it allocates nothing.
  std::vector<Borrowed> inputs, outputs;
  std::vector<OwnedTensor> input_copies, fresh_outputs;
};

/// A model's inputs or outputs, as the interface shows them.
class Ports {
 public:
  explicit Ports(const std::vector<Declared>& declared);
  Ports(const Ports&) = delete;

  size_t size() const { return ports_.size(); }
  const ferrule_port* find(size_t i) const { return i < size() ? &ports_[i] : nullptr; }

 private:
  std::vector<ferrule_port> ports_;
  std::deque<std::vector<ferrule_dim>> dims_;
  std::deque<std::string> formulas_;
};

}  // namespace ferrule::capi

struct ferrule_program {
  /// Compiles, and binds too if the sizes are fixed.
  explicit ferrule_program(ferrule::Source source);

  ferrule::Model model;
  ferrule::capi::Ports inputs, outputs;
  std::shared_ptr<ferrule::Target> target;
  std::shared_ptr<ferrule::capi::Stock> stock;
  ferrule::capi::Lanes<ferrule::capi::Lane> lanes;
};
