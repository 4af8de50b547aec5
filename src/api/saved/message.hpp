// The protobuf messages of a saved program, read strictly: to skip a field of a later release would be to
// run another program than the one that was saved.
#pragma once

#include <map>
#include <protozero/pbf_writer.hpp>

#include "api/saved/container.hpp"
#include "base/format.hpp"
#include "import/onnx/wire.hpp"

namespace ferrule::saved {

class MessageWriter {
 public:
  MessageWriter& number(uint32_t field, int64_t value) {
    protozero::pbf_writer(bytes_).add_int64(field, value);
    return *this;
  }
  MessageWriter& text(uint32_t field, std::string_view value) {
    protozero::pbf_writer(bytes_).add_bytes(field, value.data(), value.size());
    return *this;
  }
  MessageWriter& message(uint32_t field, const MessageWriter& value) { return text(field, value.bytes_); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// An absent field is 0 or empty. Throws protozero's exceptions.
class Message {
 public:
  /// Fields are numbered from 1 up to `last_field`.
  Message(std::string_view bytes, uint32_t last_field) {
    for (onnx::wire::Reader reader = onnx::wire::open(bytes); reader.next();) {
      const uint32_t field = reader.tag();
      if (field > last_field)
        fail_newer(format("it has a field ({}) that this release does not know", field));
      if (reader.wire_type() == onnx::wire::Encoding::varint) {
        numbers_[field] = reader.get_int64();
      } else if (reader.wire_type() == onnx::wire::Encoding::length_delimited) {
        texts_[field].push_back(onnx::wire::bytes(reader));
      } else {
        fail_damaged("its manifest is malformed");
      }
    }
  }

  int64_t number(uint32_t field) const { return numbers_.contains(field) ? numbers_.at(field) : 0; }
  bool has_text(uint32_t field) const { return texts_.contains(field); }
  std::string_view text(uint32_t field) const { return has_text(field) ? texts_.at(field).back() : ""; }
  std::vector<std::string_view> texts(uint32_t field) const {
    return has_text(field) ? texts_.at(field) : std::vector<std::string_view>();
  }

  /// The element of `values` that a number stands for.
  template <class T, size_t count>
  T choice(uint32_t field, const std::array<T, count>& values) const {
    const auto code = static_cast<uint64_t>(number(field));
    if (code >= count) fail_newer(format("it has an option ({}) that this release does not know", code));
    return values[code];
  }

 private:
  std::map<uint32_t, int64_t> numbers_;
  std::map<uint32_t, std::vector<std::string_view>> texts_;
};

}  // namespace ferrule::saved
