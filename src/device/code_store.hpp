#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace ferrule {

/// The machine code of one model's kernels. A device serves all models, so a thread says which store it is
/// building for. The device then looks there before it compiles a kernel, and leaves the kernel's code there.
class CodeStore {
 public:
  /// Holds one or more kernels.
  using Image = std::shared_ptr<const std::string>;
  /// By a kernel's name.
  using Images = std::map<std::string, Image>;

  /// Makes a store this thread's, until the scope ends.
  class Use {
   public:
    explicit Use(std::shared_ptr<CodeStore> store);
    Use(const Use&) = delete;
    ~Use();

   private:
    std::shared_ptr<CodeStore> previous_;
  };

  explicit CodeStore(Images images = {}) : images_(std::move(images)) {}

  /// This thread's, or null.
  static std::shared_ptr<CodeStore> in_use();

  /// Null if there is none.
  Image find(const std::string& kernel) const;
  void keep(const std::string& kernel, Image image);
  Images all() const;

 private:
  mutable std::mutex mutex_;
  Images images_;
};

}  // namespace ferrule
