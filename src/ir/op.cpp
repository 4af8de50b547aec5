#include "ir/op.hpp"

#include <bit>

#include "base/format.hpp"

namespace ferrule {
namespace {

class KeyWriter final : public Fields {
 public:
  std::string key;

  void operator()(std::string_view, bool& value) override { write(value); }
  void operator()(std::string_view, int64_t& value) override { write(value); }
  void operator()(std::string_view, double& value) override { write(std::bit_cast<uint64_t>(value)); }
  void operator()(std::string_view, Ints& value) override { write(to_string(value)); }
  void operator()(std::string_view, Dim& value) override { write(to_string(value)); }
  void operator()(std::string_view, Dims& value) override { write(to_string(value)); }
  void operator()(std::string_view, DType& value) override { write(name_of(value)); }
  void operator()(std::string_view, Blob& value) override { write(value.key()); }
  void choice(std::string_view, int& index, std::span<const std::string_view>) override { write(index); }

 private:
  void write(const auto& value) { key += ferrule::format(" {}", value); }
};

}  // namespace

std::string Op::key() const {
  KeyWriter writer;
  writer.key = name();
  kind_->visit(this, writer);
  return std::move(writer.key);
}

}  // namespace ferrule
