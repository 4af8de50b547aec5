// The threads behind parallel loops. Private to this folder.
//
// They are OpenMP's, which oneDNN uses too: two pools that spin would fight over the cores. ThreadSanitizer
// cannot see how OpenMP synchronises, so under it they are plain threads.
#pragma once

#ifdef __SANITIZE_THREAD__
#include <thread>
#include <vector>

namespace ferrule {

inline thread_local int wanted_team_size = static_cast<int>(std::thread::hardware_concurrency());
inline thread_local bool is_team_member = false;

inline int team_size() { return wanted_team_size; }
inline void set_team_size(int threads) { wanted_team_size = threads; }
inline bool is_in_team() { return is_team_member; }

void run_team(const auto& work) {
  const auto take_part = [&work, members = team_size()](int member) {
    is_team_member = true;
    work(member, members);
    is_team_member = false;
  };
  std::vector<std::jthread> others;
  for (int member = 1; member < team_size(); ++member) others.emplace_back(take_part, member);
  take_part(0);
}

}  // namespace ferrule

#else
#include <omp.h>
#include <pthread.h>

namespace ferrule {

/// A forked child would wait for ever for the threads of its parent's pool. So the pool ends before a fork,
/// and each side starts another when it needs one.
inline const int ends_pool_before_fork =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

inline int team_size() { return omp_get_max_threads(); }
inline void set_team_size(int threads) { omp_set_num_threads(threads); }
inline bool is_in_team() { return omp_in_parallel() != 0; }

/// Calls `work(member, members)` on each, the caller being member 0. Always the whole team: libgomp ends and
/// restarts threads when a team's size changes.
void run_team(const auto& work) {
#pragma omp parallel
  work(omp_get_thread_num(), omp_get_num_threads());
}

}  // namespace ferrule
#endif
