#include "import/onnx/foreign_file.hpp"

#include <algorithm>

namespace ferrule::onnx {
namespace {

using namespace std::string_view_literals;

struct Magic {
  size_t offset;
  std::string_view bytes, explanation;
};

constexpr std::string_view pickle =
    "this is a Python pickle, such as a PyTorch checkpoint, not an ONNX model; export the model with "
    "torch.onnx.export";

constexpr Magic magics[] = {
    {0, "PK\x03\x04",
     "this is a zip archive, such as a PyTorch checkpoint, not an ONNX model; export the model with "
     "torch.onnx.export, or unpack the archive if it holds one"},
    {0, "\x80\x02", pickle},
    {0, "\x80\x03", pickle},
    {0, "\x80\x04", pickle},
    {0, "\x80\x05", pickle},
    {0, "\x1f\x8b", "this is a gzip archive, not an ONNX model; unpack it first"},
    {257, "ustar", "this is a tar archive, not an ONNX model; unpack it first"},
    // The high half of the header's length, then the header.
    {4, "\0\0\0\0{"sv,
     "this is a safetensors file, which holds weights but no graph; export the model with torch.onnx.export"},
    {0, "GGUF", "this is a GGUF file, not an ONNX model; export the original model to ONNX"},
    {0, "\x89HDF", "this is an HDF5 file, such as a Keras model, not an ONNX model; export it to ONNX"},
    {4, "TFL3", "this is a TensorFlow Lite model, not an ONNX model; convert it with tf2onnx"},
    {4, "ORTM", "this model is in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {0, "\x93NUMPY", "this is a NumPy array, not an ONNX model; name the model's .onnx file instead"},
};

bool is_markup(std::string_view bytes) {
  constexpr std::string_view blanks_and_byte_order_mark = " \t\r\n\xef\xbb\xbf";
  bytes.remove_prefix(std::min(bytes.find_first_not_of(blanks_and_byte_order_mark), bytes.size()));
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"<!", "<?xml", "<html", "<HTML", "<head"},
      [&](std::string_view start) { return bytes.starts_with(start); });
}

}  // namespace

bool is_lfs_pointer(std::string_view bytes) { return bytes.starts_with("version https://git-lfs"); }

std::string_view explain_foreign_file(std::string_view bytes) {
  if (bytes.empty()) return "the file is empty; download or export the model again";
  if (is_lfs_pointer(bytes)) return "this is a Git LFS pointer, not the model; fetch it with `git lfs pull`";
  if (is_markup(bytes)) {
    return "this is an HTML page, not an ONNX model; download the raw file, not the page that shows it";
  }
  for (const auto& [offset, magic, explanation] : magics) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) return explanation;
  }
  return {};
}

}  // namespace ferrule::onnx
