#include "readers.hpp"

#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>

#include "api/saved/program_file.hpp"
#include "base/npy.hpp"
#include "import/tf/tf.hpp"
#include "ops/ops.hpp"
#include "ops/text.hpp"

namespace ferrule::fuzz {
namespace {

namespace fs = std::filesystem;

/// Holds the file to read, and one that its external data may name.
class Folder {
 public:
  Folder() {
    fs::create_directories(path_);
    write("weights.bin", std::string(1 << 15, '\1'));
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(path_); }

  std::string write(std::string_view name, std::string_view bytes) const {
    fs::remove(path_ / name);  // Quicker than truncating, which some file systems flush.
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  fs::path path_ = fs::temp_directory_path() / format("ferrule-fuzz-{}", getpid());
};

std::string as_file(std::string_view bytes) {
  static const Folder folder;
  return folder.write("input", bytes);
}

/// Importing reads no large constant, so this does.
void load_constants(const Graph& graph) {
  for (const Node* node : graph.sorted()) {
    if (node->is<Constant>()) node->attrs<Constant>().value.load().copy();
  }
}

/// Open dimensions stay symbolic for half of all files.
onnx::ImportOptions options_for(std::string_view bytes) {
  return {.open_dims = bytes.size() % 2 == 0 ? Interval{.min = 0} : Interval{3, 3}};
}

void read_onnx(std::string_view bytes) {
  const std::string path = as_file(bytes);
  try {
    onnx::read_tensor(path);
  } catch (const InputError&) {
    const ModelFiles files(path);
    onnx::read_inputs(files);
    load_constants(onnx::import_model(files, options_for(bytes)));
  }
}

void read_graph_def(std::string_view bytes) {
  const ModelFiles files(as_file(bytes));
  tf::is_tensorflow(files);
  load_constants(tf::import_model(files, {}, options_for(bytes)));
}

/// No mutation would get past the file's size and checksum, so half of all inputs have them mended.
void read_saved(std::string_view bytes) {
  constexpr size_t size_at = 16, word = sizeof(uint64_t);
  std::string file(bytes);
  if (file.size() >= size_at + 2 * word && file.back() % 2 == 0) {
    const uint64_t size = file.size();
    std::memcpy(&file[size_at], &size, word);
    const uint64_t checksum = saved::checksum_of(*MappedFile::copy_of(file));
    std::memcpy(&file[size - word], &checksum, word);
  }
  const Source source = read_saved_program("input", MappedFile::copy_of(file));
  for (const auto& [key, weight] : source.cache->work.weights) weight.load().copy();
  source.inputs(source.import);
  source.outputs();
  load_constants(source.graph(source.import));
  write_saved_program(source, [](std::string_view) {});
}

void read_array(std::string_view bytes) { read_npy(as_file(bytes)).to_reals(); }

void read_text(std::string_view bytes) { print_graph(parse_graph(bytes)); }

}  // namespace

bool feed(std::string_view reader, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> readers = {
      {"graph_def", read_graph_def},
      {"npy", read_array},
      {"onnx", read_onnx},
      {"saved", read_saved},
      {"text", read_text}};
  try {
    readers.at(reader)(bytes);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace ferrule::fuzz
