// A recurrent layer through all its times in one launch, with its weights in registers.
//
// A cluster takes one sequence, and each of its blocks some of the units. Eight lanes share a unit's rows of
// weights. After each time they send the unit's output to every block, into one of two buffers in turn, and a
// buffer's barrier counts the bytes. Nobody can be two times ahead, since each time needs all of the last.
#pragma once

#include "hopper.cuh"
#include "region.cuh"

namespace ferrule::device {

template <class T>
struct RecurrenceParams {
  const T *given, *weights, *first, *bias;
  T* out;
  i64 times, batch;
};

/// `Gates` tells the cell: 1 for an RNN, 3 for a GRU and 4 for an LSTM.
template <class T, int Gates, int Hidden, int Blocks>
FERRULE_DEVICE void recur(const RecurrenceParams<T>& p) {
  constexpr int team = 8, units = (Hidden + Blocks - 1) / Blocks, states = Gates == 4 ? 2 : 1;
  /// A lane reads the outputs four at a time.
  constexpr int reads = (Hidden + 4 * team - 1) / (4 * team), padded = reads * 4 * team;
  const Barrier full = {shared_start()};
  const auto buffer = [](int time) { return shared_start() + 16 + time % 2 * padded * sizeof(f32); };
  const int member = thread_index() % team, sequence = block_index() / Blocks;
  const int own = cluster_rank() * units + thread_index() / team;
  const bool has_unit = thread_index() / team < units && own < Hidden;
  const int unit = has_unit ? own : 0;

  allow_next_kernel();
  if (thread_index() < 2) initialize(full[thread_index()], 1), publish_barriers();
  wait_for_previous_kernel();
  f32 weights[Gates][4 * reads], bias[Gates];
  FERRULE_UNROLL
  for (int gate = 0; gate < Gates; ++gate) {
    bias[gate] = convert<f32>(p.bias[gate * Hidden + unit]);
    FERRULE_UNROLL
    for (int i = 0; i < 4 * reads; ++i) {
      const int k = (i / 4 * team + member) * 4 + i % 4;
      weights[gate][i] = k < Hidden ? convert<f32>(p.weights[(gate * Hidden + unit) * Hidden + k]) : 0;
    }
  }
  const T* first = p.first + i64(sequence) * states * Hidden;
  f32 output = convert<f32>(first[unit]), memory = convert<f32>(first[(states - 1) * Hidden + unit]);
  for (int k = thread_index(); k < padded; k += (units * team + warp_size - 1) / warp_size * warp_size) {
    shared_at<f32>(buffer(0) + 4 * k) = k < Hidden ? convert<f32>(first[k]) : 0;
    if (k >= Hidden) shared_at<f32>(buffer(1) + 4 * k) = 0;
  }
  sync_threads();
  sync_cluster();
  // Nobody would wait for such a warp, so it could miss a phase.
  if (!warp_any(has_unit)) return;

  const auto given_at = [&](i64 time) {
    return each_lane<Gates>(
        [&](int gate) { return p.given[((time * p.batch + sequence) * Gates + gate) * Hidden + unit]; });
  };
  Vec<T, Gates> next_given = given_at(0);
  for (int time = 0; time < p.times; ++time) {
    const bool is_last = time == p.times - 1;
    const Vec<f32, Gates> given = convert<f32>(next_given);
    if (!is_last) next_given = given_at(time + 1);
    if (!is_last && thread_index() == 0) arrive_and_announce(full[(time + 1) % 2], Hidden * sizeof(f32));
    if (time > 0) wait(full[time % 2], (time - 1) / 2 % 2);

    f32 sums[Gates] = {};
    FERRULE_UNROLL
    for (int i = 0; i < reads; ++i) {
      const Vec<f32, 4> outputs = shared_at<Vec<f32, 4>>(buffer(time) + (i * team + member) * 16);
      FERRULE_UNROLL
      for (int j = 0; j < 4 * Gates; ++j)
        sums[j % Gates] += weights[j % Gates][4 * i + j / Gates] * outputs[j / Gates];
    }
    FERRULE_UNROLL
    for (int gate = 0; gate < Gates; ++gate)
      sums[gate] =
          Team<warp_size, team, 1>::all_reduce(sums[gate], [](f32 a, f32 b) { return a + b; }) + bias[gate];

    const auto gate = [&](int i) { return math::sigmoid(given[i] + sums[i]); };
    if constexpr (Gates == 1) {
      output = math::tanh(given[0] + sums[0]);
    } else if constexpr (Gates == 3) {
      output = (1 - gate(0)) * math::tanh(given[2] + gate(1) * sums[2]) + gate(0) * output;
    } else {
      memory = gate(2) * memory + gate(0) * math::tanh(given[3] + sums[3]);
      output = gate(1) * math::tanh(memory);
    }
    if (has_unit && member < Blocks && !is_last)
      send(member, buffer(time + 1) + 4 * unit, output, full[(time + 1) % 2]);
    if (has_unit && member < states)
      p.out[((time * p.batch + sequence) * states + member) * Hidden + unit] =
          convert<T>(member == 0 ? output : memory);
  }
}

}  // namespace ferrule::device
