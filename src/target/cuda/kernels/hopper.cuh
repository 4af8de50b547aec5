// What kernels use of sm_90 to move data: barriers in shared memory, the copy engine, and clusters. Each name
// has a host twin in emulated/hopper.cuh.
#pragma once

#include "tensor_core.cuh"
#include "tensor_map.cuh"

namespace ferrule::device {

/// An address in this block's shared memory.
using Shared = u32;

constexpr int group_size = 4 * warp_size;

/// Where the byte of this address really lies: the 16-byte pieces of a row trade places, so that those of
/// eight rows fall in different banks.
FERRULE_DEVICE Shared swizzled(Shared address) { return address ^ (address >> 3 & 0x70); }

/// Eight bytes. A phase ends when all the arrivals, and all the bytes that were announced, have come.
struct Barrier {
  Shared address;

  FERRULE_DEVICE Barrier operator[](int i) const { return {address + 8 * i}; }
};

/// A place among slots that a producer fills and a consumer empties in turn.
struct Ring {
  int slot = 0;
  /// The parity of the lap.
  u32 phase = 0;

  FERRULE_DEVICE void advance(int slots) {
    if (++slot == slots) slot = 0, phase ^= 1;
  }
};

}  // namespace ferrule::device

#ifdef FERRULE_EMULATED
#include "emulated/hopper.cuh"
#else

namespace ferrule::device {

FERRULE_DEVICE Shared shared_start() { return shared_address(shared_memory()); }
template <class T>
FERRULE_DEVICE T& shared_at(Shared address) {
  return *static_cast<T*>(__cvta_shared_to_generic(address));
}

/// Known to the compiler to be the same in all lanes, so that what follows from it stays in uniform
/// registers.
FERRULE_DEVICE int warp_index() { return shuffle_word(thread_index() / warp_size, 0); }

/// True in one lane of a warp that calls it together.
FERRULE_DEVICE bool elect_one() {
  u32 is_elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(is_elected));
  return is_elected;
}

/// The 128 threads of one of the block's first 15 groups.
FERRULE_DEVICE void sync_group(int group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

/// A whole group gives registers back to its block, or waits to take them.
template <int Count>
FERRULE_DEVICE void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
FERRULE_DEVICE void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// Clusters.

FERRULE_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Waits for all the cluster's threads that have not ended. It orders no memory but published barriers.
FERRULE_DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

FERRULE_DEVICE u32 in_block(int rank, Shared address) {
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(address), "r"(rank));
  return address;
}

// Barriers.

/// The thread then calls `publish_barriers`, and all synchronise.
FERRULE_DEVICE void initialize(Barrier barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier.address), "r"(arrivals) : "memory");
}
FERRULE_DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

FERRULE_DEVICE void arrive(Barrier barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier.address) : "memory");
}
FERRULE_DEVICE void arrive_in_block(int rank, Barrier barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(rank, barrier.address))
               : "memory");
}
FERRULE_DEVICE void arrive_and_announce(Barrier barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier.address), "r"(bytes)
               : "memory");
}

/// Waits until the latest phase of this parity has ended. A new barrier has ended one of parity 1.
FERRULE_DEVICE void wait(Barrier barrier, u32 parity) {
  asm volatile(
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(
          barrier.address),
      "r"(parity)
      : "memory");
}

// Copies. One thread starts each, and its bytes count on `done`, which is in the block that receives them.

/// Lets the copy engine and the matrix units see this thread's plain writes to shared memory.
FERRULE_DEVICE void publish_shared_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

FERRULE_DEVICE void prefetch(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

#define FERRULE_BULK(kind, mode) \
  "cp.async.bulk" kind ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes"

/// Addresses and sizes are multiples of 16.
FERRULE_DEVICE void copy_bytes(Shared to, const void* from, u32 bytes, Barrier done) {
  asm volatile(FERRULE_BULK("", "") " [%0], [%1], %2, [%3];" ::"r"(to), "l"(from), "r"(bytes),
               "r"(done.address)
               : "memory");
}

/// The same for bytes that are read once, and so should be the first to leave the cache.
FERRULE_DEVICE void stream_bytes(Shared to, const void* from, u32 bytes, Barrier done) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile(FERRULE_BULK("", "") ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from),
               "r"(bytes), "r"(done.address), "l"(policy)
               : "memory");
}

/// To the same place in all the `blocks` of a cluster.
FERRULE_DEVICE void copy_bytes_to_all(int blocks, Shared to, const void* from, u32 bytes, Barrier done) {
  asm volatile(FERRULE_BULK("", "") ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(to), "l"(from),
               "r"(bytes), "r"(done.address), "h"(u16((1 << blocks) - 1))
               : "memory");
}

/// The map's box from this corner, as swizzled rows. What lies outside the tensor is 0.
FERRULE_DEVICE void copy_box(Shared to, const TensorMap& map, Vec<i32, 2> at, Barrier done) {
  asm volatile(FERRULE_BULK(".tensor.2d", "") " [%0], [%1, {%3, %4}], [%2];" ::"r"(to), "l"(&map),
               "r"(done.address), "r"(at[0]), "r"(at[1])
               : "memory");
}
FERRULE_DEVICE void copy_box(Shared to, const TensorMap& map, Vec<i32, 4> at, Barrier done) {
  asm volatile(FERRULE_BULK(".tensor.4d", "") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to), "l"(&map),
               "r"(done.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
               : "memory");
}

/// A row for each of the places that the map visits from `at` on: the pixel that lies `right` and `down` of
/// it.
FERRULE_DEVICE void copy_pixels(Shared to, const TensorMap& map, Vec<i32, 4> at, int right, int down,
                                Barrier done) {
  asm volatile(
      FERRULE_BULK(".tensor.4d", ".im2col") " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "h"(u16(right)),
      "h"(u16(down))
      : "memory");
}

#undef FERRULE_BULK

/// From registers to any block of the cluster.
FERRULE_DEVICE void send(int rank, Shared to, f32 value, Barrier done) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %2, [%1];" ::"r"(
                   in_block(rank, to)),
               "r"(in_block(rank, done.address)), "f"(value)
               : "memory");
}
FERRULE_DEVICE void send(int rank, Shared to, Vec<f32, 4> value, Barrier done) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
          in_block(rank, to)),
      "r"(in_block(rank, done.address)), "f"(value[0]), "f"(value[1]), "f"(value[2]), "f"(value[3])
      : "memory");
}

}  // namespace ferrule::device

#endif
