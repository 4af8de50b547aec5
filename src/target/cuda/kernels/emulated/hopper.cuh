// Host twins of ../hopper.cuh. A copy lands at once, so one that overwrites what is still in use shows.
#pragma once

namespace ferrule::emulated {

struct BarrierState {
  unsigned short arrivals, missing : 15, phase : 1;
  int missing_bytes;
};

inline char* shared_of(int rank, device::Shared address, unsigned bytes) {
  return running->shared_of(rank, address, bytes);
}

inline BarrierState& state_of(int rank, device::Barrier barrier) {
  auto& state = *reinterpret_cast<BarrierState*>(shared_of(rank, barrier.address, sizeof(BarrierState)));
  if (state.arrivals == 0xffff) running->abandon("used a barrier that was not initialized");
  return state;
}

inline void count(int rank, device::Barrier barrier, int arrivals, int bytes) {
  BarrierState& state = state_of(rank, barrier);
  if (state.missing < arrivals) running->abandon("arrived at a barrier that expects no more");
  state.missing -= arrivals;
  state.missing_bytes -= bytes;
  if (state.missing != 0 || state.missing_bytes != 0) return;
  state.missing = state.arrivals;
  state.phase ^= 1;
  running->wake(&state);
}

inline void copy_bytes(int rank, device::Shared to, const void* from, unsigned bytes, device::Barrier done) {
  if ((to | bytes | reinterpret_cast<unsigned long>(from)) % 16 != 0)
    running->abandon("misaligned a bulk copy");
  memcpy(shared_of(rank, to, bytes), from, bytes);
  count(rank, done, 0, int(bytes));
}

/// `next()` gives the coordinates at which each row starts.
template <class Next>
void copy_rows(device::Shared to, const device::TensorMapFields& map, device::Barrier done, Next next) {
  if (to % 1024 != 0) running->abandon("copied swizzled rows to a misaligned place");
  char* rows = shared_of(running->rank, to, map.rows * device::row_bytes);
  for (int row = 0; row < map.rows; ++row) {
    const device::Vec<int, 4> at = next();
    if (at[0] * map.element_bytes % 16 != 0) running->abandon("copied rows from a misaligned place");
    bool is_inside = true;
    const char* from = static_cast<const char*>(map.address);
    for (int axis = 1; axis < map.rank; ++axis) {
      is_inside = is_inside && at[axis] >= 0 && at[axis] < map.sizes[axis];
      from += at[axis] * map.strides[axis];
    }
    for (int i = 0; i < device::row_bytes / map.element_bytes; ++i) {
      unsigned bits = 0;
      if (is_inside && at[0] + i >= 0 && at[0] + i < map.sizes[0])
        memcpy(&bits, from + (at[0] + i) * map.element_bytes, map.element_bytes);
      if (map.rounds_to_tf32) bits = device::to_tf32(device::from_bits<float>(bits));
      const device::Shared place = row * device::row_bytes + i * map.element_bytes;
      memcpy(rows + (map.is_unswizzled ? place : device::swizzled(place)), &bits, map.element_bytes);
    }
  }
  count(running->rank, done, 0, map.rows * device::row_bytes);
}

inline const device::TensorMapFields& fields_of(const device::TensorMap& map, int rank, bool is_image) {
  const auto& fields = reinterpret_cast<const device::TensorMapFields&>(map);
  if (fields.rank != rank || fields.is_image != is_image) running->abandon("used another kind of tensor map");
  return fields;
}

}  // namespace ferrule::emulated

namespace ferrule::device {

inline Shared shared_start() { return 0; }
template <class T>
T& shared_at(Shared address) {
  return *reinterpret_cast<T*>(shared_memory() + address);
}

inline int warp_index() { return thread_index() / warp_size; }
inline bool elect_one() {
  sync_warp();
  return thread_index() % warp_size == 0;
}
inline void sync_group(int) { emulated::running->sync(emulated::Scope::Group); }
template <int Count>
void lower_registers() {}
template <int Count>
void raise_registers() {}

inline int cluster_rank() { return emulated::running->rank; }
inline void sync_cluster() { emulated::running->sync(emulated::Scope::Cluster); }

inline void initialize(Barrier barrier, int arrivals) {
  shared_at<emulated::BarrierState>(barrier.address) = {u16(arrivals), u16(arrivals), 0, 0};
}
inline void publish_barriers() {}
inline void arrive_in_block(int rank, Barrier barrier) { emulated::count(rank, barrier, 1, 0); }
inline void arrive(Barrier barrier) { arrive_in_block(cluster_rank(), barrier); }
inline void arrive_and_announce(Barrier barrier, u32 bytes) {
  emulated::count(cluster_rank(), barrier, 1, -int(bytes));
}
inline void wait(Barrier barrier, u32 parity) {
  const emulated::BarrierState& state = emulated::state_of(cluster_rank(), barrier);
  while (state.phase == parity) emulated::running->sleep(&state);
}

inline void publish_shared_writes() {}
inline void prefetch(const TensorMap&) {}

inline void copy_bytes(Shared to, const void* from, u32 bytes, Barrier done) {
  emulated::copy_bytes(cluster_rank(), to, from, bytes, done);
}
inline void stream_bytes(Shared to, const void* from, u32 bytes, Barrier done) {
  copy_bytes(to, from, bytes, done);
}
inline void copy_bytes_to_all(int blocks, Shared to, const void* from, u32 bytes, Barrier done) {
  for (int rank = 0; rank < blocks; ++rank) emulated::copy_bytes(rank, to, from, bytes, done);
}

template <int Rank>
void copy_box(Shared to, const TensorMap& map, Vec<i32, Rank> at, Barrier done) {
  emulated::copy_rows(to, emulated::fields_of(map, Rank, false), done, [&] {
    Vec<i32, 4> row = {};
    for (int axis = 0; axis < Rank; ++axis) row[axis] = at[axis];
    ++at[1];
    return row;
  });
}

inline void copy_pixels(Shared to, const TensorMap& map, Vec<i32, 4> at, int right, int down, Barrier done) {
  const TensorMapFields& image = emulated::fields_of(map, 4, true);
  const auto is_past = [&](int axis) { return at[axis + 1] >= image.sizes[axis + 1] + image.last[axis]; };
  if (at[1] < image.first[0] || at[2] < image.first[1] || is_past(0) || is_past(1))
    emulated::running->abandon("copied pixels from a place that the map does not visit");
  emulated::copy_rows(to, image, done, [&] {
    const Vec<i32, 4> pixel = {at[0], at[1] + right, at[2] + down, at[3]};
    int axis = 0;
    for (; axis < 2; ++axis) {
      at[axis + 1] += image.step[axis];
      if (!is_past(axis)) break;
      at[axis + 1] = image.first[axis];
    }
    if (axis == 2) ++at[3];
    return pixel;
  });
}

template <class Value>
void send(int rank, Shared to, Value value, Barrier done) {
  *reinterpret_cast<Value*>(emulated::shared_of(rank, to, sizeof(value))) = value;
  emulated::count(rank, done, 0, sizeof(value));
}

}  // namespace ferrule::device
