#pragma once

#include "import/model_files.hpp"
#include "ops/builder.hpp"

namespace ferrule::onnx {

/// The type with this TensorProto.DataType number. One that we lack is an InputError that names it.
DType element_type(int64_t code);
int element_code(DType dtype);

/// Turns the TensorProto messages of one file into blobs, which stay mapped if they are stored as plain
/// bytes.
class TensorReader {
 public:
  explicit TensorReader(ModelFiles files) : files_(std::move(files)) {}

  const MappedFile& file() const { return *files_.model(); }
  /// `message` is a part of the file.
  Blob read(std::string_view message);
  /// The same as a constant. Large weights of under 8 bits stay packed, behind an Unpack.
  Value constant(Builder& b, std::string_view message);

 private:
  struct Header;
  static Header parse_header(std::string_view message);
  /// The elements, or their bytes if they are packed.
  Blob read_stored(const Header& header, std::string_view message);
  Blob read_external(const Header& header);

  ModelFiles files_;
};

/// The name in a serialised TensorProto.
std::string_view tensor_name(std::string_view message);

}  // namespace ferrule::onnx
