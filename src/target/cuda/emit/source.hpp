#pragma once

#include "base/format.hpp"
#include "region/region.hpp"
#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

/// Indented lines of C++.
class SourceWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> pattern, Args&&... args) {
    text_.append(2 * depth_, ' ').append(format_erased(pattern, fmt::make_format_args(args...))) += '\n';
  }
  void open(std::string_view head) {
    line("{} {{", head);
    ++depth_;
  }
  void close() {
    --depth_;
    line("}}");
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 1;
};

struct KernelParts {
  /// Starts the kernel's name, which profilers show.
  std::string_view family;
  std::string header;
  /// What follows `struct Name` in the type of the one parameter, `p`: its fields in braces, or a base.
  std::string parameter;
  int threads = 0;
  int min_blocks = 1;
  /// If not 0, the limit for a thread, in place of what `min_blocks` implies.
  int registers = 0;
  std::string body;
};

/// "math::add".
std::string function_name(Fn fn);
std::string combiner_name(ReduceKind kind);
/// For a Convert of `body`. `value` names an instruction's result.
std::string conversion_text(const std::vector<Instruction>& body, const Instruction& conversion,
                            const std::function<std::string(int)>& value);
/// The first element, by its bits.
std::string literal_text(const Tensor& value);

/// Names the kernel by its contents, so that equal kernels are compiled and cached once.
KernelSource assemble(const KernelParts& parts);

}  // namespace ferrule::cuda
