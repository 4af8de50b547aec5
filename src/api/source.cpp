#include "api/source.hpp"

#include "api/saved/program_file.hpp"
#include "ops/packed_matmul.hpp"

namespace ferrule {
namespace {

[[noreturn]] void refuse_mxr(const std::string& name) {
  fail("{}: .mxr files hold AMD machine code, which Ferrule cannot run; give it the ONNX file", name);
}

/// A MessagePack map that names its maker.
bool starts_as_mxr(std::string_view bytes) {
  constexpr size_t reach = 256;
  return !bytes.empty() && (bytes[0] & 0xf0) == 0x80 &&
         bytes.substr(0, reach).find("migraphx_version") != std::string_view::npos;
}

Source recognised(const ModelFiles& files, std::optional<Source::Format> format) {
  using enum Source::Format;
  const std::string_view bytes = files.model()->bytes();
  if (format) return {files, *format};
  if (saved::starts_as_container(bytes)) return read_saved_program(files.name(), files.model());
  if (files.name().ends_with(".mxr") || starts_as_mxr(bytes)) refuse_mxr(files.name());
  return {files, tf::is_tensorflow(files) ? TensorFlow : Onnx};
}

}  // namespace

Source Source::from_file(const std::string& path, std::optional<Format> format) {
  if (format != Format::Onnx) tf::refuse_saved_model_folder(path);
  return recognised(ModelFiles(path), format);
}

Source Source::from_bytes(std::string_view bytes, const std::string& folder, std::optional<Format> format) {
  return recognised({"the model", MappedFile::copy_of(bytes), {}, folder.empty() ? "" : folder + "/model"},
                    format);
}

std::vector<Declared> Source::inputs(const onnx::ImportOptions& settled) const {
  return format == Format::Onnx ? onnx::read_inputs(files, settled) : tf::read_inputs(files, tf, settled);
}

std::vector<Declared> Source::outputs() const {
  return format == Format::Onnx ? onnx::read_outputs(files) : tf::read_outputs(files, tf);
}

Graph Source::graph(const onnx::ImportOptions& settled) const {
  return format == Format::Onnx ? onnx::import_model(files, settled) : tf::import_model(files, tf, settled);
}

int64_t checked_group_size(int64_t size) {
  if (size < WeightFormat::least_group || size > WeightFormat::most_group || (size & (size - 1)) != 0)
    fail("a group holds 16, 32, 64 or 128 weights, not {}", size);
  return size;
}

}  // namespace ferrule
