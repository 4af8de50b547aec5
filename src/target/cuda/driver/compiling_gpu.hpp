// What the card and the emulator share: the bookkeeping of requested kernels.
#pragma once

#include <map>
#include <mutex>

#include <set>
#include "device/code_store.hpp"
#include "target/cuda/driver/toolchain.hpp"

namespace ferrule::cuda {

class CompilingGpu : public Gpu {
 public:
  bool is_host() const final { return false; }
  std::shared_ptr<const Function> request(KernelSource source) final;
  /// After a failure, the kernels of that call are compiled again only if they are requested again.
  void compile_requested() final;

 protected:
  using Functions = std::map<std::string, std::unique_ptr<const Function>>;

  virtual std::vector<Image> build(const Batch& kernels) = 0;
  /// Returns each of the image's kernels under its name. They are never launched on an empty grid.
  virtual Functions load(const Image& image) = 0;

 private:
  class Promised;
  struct Request {
    KernelSource source;
    /// Those that were in use.
    std::set<std::shared_ptr<CodeStore>> stores;
  };
  using Requests = std::map<std::string, Request>;

  /// Returns the kernels that no store has a usable image of.
  Batch load_stored(const Requests& requests);
  void fulfil(const Image& image, const CodeStore::Image& bytes);

  /// Held for a whole compilation, so that a caller also waits for its kernels that another thread took.
  std::mutex compiling_;
  std::mutex requesting_;
  std::map<std::string, std::shared_ptr<Promised>> functions_;
  Requests requested_;
};

}  // namespace ferrule::cuda
