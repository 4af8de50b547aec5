#include "runtime/address_history.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <set>

namespace ferrule {
namespace {

struct Outcome {
  int runs_in_place = 0;
  std::set<uint64_t> recorded;
};

Outcome of_10000_runs(const std::function<uint64_t(int)>& addresses) {
  AddressHistory history;
  Outcome outcome;
  for (int run = 0; run < 10'000; ++run) {
    if (!history.meet(addresses(run))) continue;
    ++outcome.runs_in_place;
    outcome.recorded.insert(addresses(run));
  }
  return outcome;
}

TEST(AddressHistory, TrustsAFewAddressesFromTheirSecondTime) {
  for (const int period : {1, 3, 8})
    EXPECT_EQ(of_10000_runs([&](int run) { return run % period; }).runs_in_place, 10'000 - period);
}

TEST(AddressHistory, RecordsLittleWhereAddressesKeepChanging) {
  EXPECT_EQ(of_10000_runs([](int run) { return run % 9; }).runs_in_place, 0);
  for (const int stay : {1, 2, 5, 30})
    EXPECT_LE(of_10000_runs([&](int run) { return run / stay; }).recorded.size(), 12) << stay;
}

TEST(AddressHistory, KeepsOneThatComesBetweenStrangers) {
  EXPECT_EQ(of_10000_runs([](int run) { return run % 4 == 0 ? 0 : run; }).runs_in_place, 2499);
}

}  // namespace
}  // namespace ferrule
