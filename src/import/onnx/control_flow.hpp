// Builds If and Loop nodes from functions that fill their bodies. A body reaches what is around it through
// `Draft::use`. Values may be sequences and optionals, and their sizes may differ between branches or trips.
#pragma once

#include "import/onnx/draft.hpp"

namespace ferrule::onnx {

/// One way of an If, not yet part of the graph.
struct Branch {
  Branch(Draft& outer, const std::function<Values(Draft&)>& fill);

  std::unique_ptr<Draft> draft;
  /// How many symbols there were before its own.
  int earlier_symbols;
  Values results;
};

/// Whether each pair of results has a common form.
bool can_join(const Branch& a, const Branch& b);
Values join_branches(Builder& b, Draft& draft, Dim condition, Branch& if_true, Branch& if_false);

struct Trip {
  /// The next trip's values.
  Values carried;
  /// Tensors, each stacked along a new first axis.
  Values stacked = {};
  /// A bool of one element. Null to go on always.
  Value goes_on = {};
};

/// Fills one trip, from its i64[] number and the carried values. It is called again, with a new draft and
/// more general values, until those cover what it returns.
using TripBuilder = std::function<Trip(Builder& b, Draft& body, Value number, const Values& carried)>;

/// The last carried values, then the stacked ones. With no `trips`, only `goes_on` ends the loop. There is no
/// trip at all unless `starts`, a bool[] or null, holds. A first trip that changes a rank, or that broadcasts
/// an initial size of 1, is built apart from the rest.
Values repeat(Builder& b, Draft& draft, std::optional<Dim> trips, const Values& initial,
              const TripBuilder& fill, Value starts = {});

}  // namespace ferrule::onnx
