// What an emulated kernel and the emulator know of each other. Both compile this file.
#pragma once

namespace ferrule::emulated {

/// Lanes that meet in different operations have diverged.
enum class WarpOperation { Sync, Vote, Shuffle, LoadMatrices, Mma };

/// What one lane shows the others in a warp-wide operation.
struct alignas(16) LaneData {
  unsigned char bytes[48];
};

/// Who meets at a barrier.
enum class Scope { Group, Block, Cluster };

/// What works on while a thread goes its way. Each counts its own groups.
enum class Engine { Copies, Products };

struct Deferred {
  void (*run)(const void* bytes);
  alignas(8) unsigned char bytes[88];
};

/// The running block.
class Block {
 public:
  unsigned thread = 0;
  unsigned index[3] = {};
  unsigned count[3] = {};
  /// Within its cluster.
  int rank = 0;
  char* shared = nullptr;
  bool has_waited_for_previous_kernel = false;

  virtual void sync(Scope scope) = 0;
  /// Suspends the thread until another wakes this address.
  virtual void sleep(const void* address) = 0;
  virtual void wake(const void* address) = 0;
  /// Fails unless these bytes are shared memory of a block that has not ended.
  virtual char* shared_of(int rank, unsigned offset, unsigned bytes) = 0;
  /// Waits for the warp, and returns the data of its 32 lanes, which last until the caller's next operation.
  /// Those of lanes that have ended are poison.
  virtual const LaneData* exchange(WarpOperation operation, const LaneData& mine) = 0;
  /// Fails unless these are 16 aligned bytes of shared memory.
  virtual void check_shared_row(const void* row) = 0;
  /// A null source gives zeros.
  virtual void copy_async(void* destination, const void* source) = 0;
  virtual void defer(Engine engine, const Deferred& work) = 0;
  virtual void commit(Engine engine) = 0;
  /// Does the work of all but the thread's latest groups.
  virtual void complete(Engine engine, int groups_left) = 0;
  /// These end the launch with an error.
  virtual void abandon(const char* deed) = 0;
  virtual void fail_misaligned(const char* file, unsigned line) = 0;

 protected:
  ~Block() = default;
};

/// Exported for each kernel as ferrule_entry_NAME.
struct Entry {
  void (*run_thread)(Block& block, const void* parameter);
  unsigned parameter_bytes;
  unsigned max_threads;
};

}  // namespace ferrule::emulated
