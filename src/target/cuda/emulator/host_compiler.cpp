#include "target/cuda/emulator/host_compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "target/cuda/emulator/temporary_folder.hpp"

namespace ferrule::cuda {
namespace {

struct Outcome {
  bool succeeded;
  /// Both stdout and stderr.
  std::string output;
};

Outcome run_command(std::vector<std::string> words, const TemporaryFolder& folder) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::string output = folder.write("output.txt", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("the emulated GPU needs a C++ compiler, but {}: {}", words[0], std::strerror(error));
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status == 0, std::string(MappedFile::open(output)->bytes())};
}

std::string compile(std::vector<std::string> command, const Batch& batch) {
  const TemporaryFolder folder;
  for (const EmbeddedFile& header : kernel_headers()) folder.write(header.name, header.text);
  std::string text = translation_unit(batch);
  for (const KernelSource* kernel : batch) {
    text += format("namespace ferrule::device {{ FERRULE_ENTRY({}) }}\n", kernel->name);
  }
  const std::string library = folder.path() + "/batch.so";
  command.insert(command.end(), {"-I", folder.path(), "-ffile-prefix-map=" + folder.path() + "/=",
                                 folder.write("batch.cpp", text), "-o", library, "-lm", "-lc", "-lgcc"});
  const Outcome outcome = run_command(std::move(command), folder);
  if (!outcome.succeeded) fail<InternalError>("the host compiler rejects a kernel:\n{}", outcome.output);
  return std::string(MappedFile::open(library)->bytes());
}

}  // namespace

Toolchain host_toolchain() {
  const std::string compiler = access(FERRULE_HOST_COMPILER, X_OK) == 0 ? FERRULE_HOST_COMPILER : "c++";
  const std::string version = run_command({compiler, "--version"}, TemporaryFolder()).output;
  // clang-format off
  const std::vector<std::string> command = {
      compiler, "-std=c++20", "-O1", "-w", "-pipe", "-fmax-errors=5", "-DFERRULE_EMULATED",
      "-shared", "-fPIC", "-fvisibility=hidden", "-nostdlib", "-fno-exceptions", "-fno-rtti", "-fno-math-errno",
      // Kernels view memory as vectors, and a card faults when one is misaligned.
      "-fno-strict-aliasing", "-fsanitize=alignment"};
  // clang-format on
  return {format("{}: {}", version.substr(0, version.find('\n')), join(command, " ")),
          [command](const Batch& batch) { return compile(command, batch); }};
}

std::vector<std::shared_ptr<const emulated::Entry>> load_entries(const Image& image) {
  const TemporaryFolder folder;
  void* handle = dlopen(folder.write("batch.so", image.bytes).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail<RunError>("cannot load emulated kernels: {}", dlerror());
  const std::shared_ptr<void> library(handle, dlclose);
  std::vector<std::shared_ptr<const emulated::Entry>> entries;
  for (const KernelSource* kernel : image.kernels) {
    const void* entry = dlsym(handle, ("ferrule_entry_" + kernel->name).c_str());
    FERRULE_ASSERT(entry);
    entries.emplace_back(library, static_cast<const emulated::Entry*>(entry));
  }
  return entries;
}

}  // namespace ferrule::cuda
