#include "sym/intern.hpp"

#include <gtest/gtest.h>

#include "sym/dim.hpp"

namespace ferrule {
namespace {

/// Interns an object of its own under the key, and returns a watch on whichever object the key has.
std::weak_ptr<const void> meet(const std::string& key, std::weak_ptr<const void> known = {},
                               const std::vector<const void*>& parts = {}) {
  intern_object(key, [&] {
    const auto object = std::make_shared<const int>();
    known = object;
    return Made{object, parts};
  });
  return known;
}

TEST(FormulaLease, AnObjectGoesWithItsLastLease) {
  std::weak_ptr<const void> object;
  auto first = std::make_unique<FormulaLease>(), second = std::make_unique<FormulaLease>();
  first->run([&] { object = meet("shared by leases"); });
  second->run([&] { meet("shared by leases"); });
  first.reset();
  EXPECT_FALSE(object.expired());
  second.reset();
  EXPECT_TRUE(object.expired());
}

TEST(FormulaLease, WhatIsMetOutsideStaysWithItsParts) {
  std::weak_ptr<const void> part, whole;
  {
    FormulaLease lease;
    lease.run([&] { part = meet("a part"), whole = meet("its whole", {}, {part.lock().get()}); });
    meet("its whole");
  }
  EXPECT_FALSE(whole.expired());
  EXPECT_FALSE(part.expired());
}

TEST(FormulaLease, FormulasStayCanonical) {
  const auto formula = [] { return floor_div(Dim::index(0, 7919) * 3 + Dim::symbol("leased"), 5); };
  FormulaLease().run([&] { formula(); });
  Dim inside, outside;
  {
    FormulaLease lease;
    lease.run([&] { inside = formula(); });
    outside = formula();
    EXPECT_EQ(inside, outside);
  }
  EXPECT_EQ(to_string(outside), "floor_div(3*$0 + leased, 5)");
}

}  // namespace
}  // namespace ferrule
