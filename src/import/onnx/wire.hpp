// Protobuf's wire format. A field whose encoding is not the expected one is skipped, as protobuf does.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <string_view>

namespace ferrule::onnx::wire {

using Reader = protozero::pbf_reader;
using Encoding = protozero::pbf_wire_type;

// Case labels for `Reader::tag_and_type`.
constexpr uint32_t varint(uint32_t field) { return protozero::tag_and_type(field, Encoding::varint); }
constexpr uint32_t fixed32(uint32_t field) { return protozero::tag_and_type(field, Encoding::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return protozero::tag_and_type(field, Encoding::fixed64); }
/// Text, a message or a packed list.
constexpr uint32_t delimited(uint32_t field) {
  return protozero::tag_and_type(field, Encoding::length_delimited);
}

inline Reader open(std::string_view message) { return {message.data(), message.size()}; }

inline std::string_view bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// The last occurrence of a delimited field. Its `data()` is null if there is none.
inline std::string_view find(std::string_view message, uint32_t field) {
  std::string_view found;
  for (Reader reader = open(message); reader.next(field, Encoding::length_delimited);) found = bytes(reader);
  return found;
}

/// Visits the current field's integers, packed or not.
void each_integer(Reader& reader, auto visit) {
  if (reader.wire_type() == Encoding::varint) return visit(reader.get_int64());
  for (int64_t value : reader.get_packed_int64()) visit(value);
}

}  // namespace ferrule::onnx::wire
