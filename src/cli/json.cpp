#include "cli/json.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/mapped_file.hpp"

namespace ferrule::cli {
namespace {

using Json = nlohmann::ordered_json;

class JsonFields final : public Fields {
 public:
  Json json = Json::object();

  void operator()(std::string_view name, bool& value) override { at(name) = value; }
  void operator()(std::string_view name, int64_t& value) override { at(name) = value; }
  void operator()(std::string_view name, double& value) override { at(name) = value; }
  void operator()(std::string_view name, Ints& value) override { at(name) = value; }
  void operator()(std::string_view name, Dim& value) override { at(name) = value.value(); }
  void operator()(std::string_view name, Dims& value) override { at(name) = evaluate(value); }
  void operator()(std::string_view name, DType& value) override { at(name) = name_of(value); }
  void operator()(std::string_view name, Blob& value) override { at(name) = describe(value.load()); }
  void choice(std::string_view name, int& index, std::span<const std::string_view> names) override {
    at(name) = names[index];
  }

 private:
  Json& at(std::string_view name) { return json[std::string(name)]; }
};

/// Collects the fields as they pass, and stops at any nesting that an argument does not have.
class ArgumentReader final : public nlohmann::json_sax<Json> {
 public:
  SavedArgument argument;

  bool key(string_t& name) override { return key_ = name, true; }
  bool string(string_t& text) override {
    if (key_ == "type") argument.type = text;
    return true;
  }
  bool number_unsigned(number_unsigned_t number) override {
    if (key_ == "lens" || key_ == "strides")
      (key_ == "lens" ? argument.lens : argument.strides).push_back(static_cast<int64_t>(number));
    return number <= INT64_MAX && argument.lens.size() <= most_axes;
  }
  /// Newer versions divide the data among several.
  bool binary(binary_t& bytes) override {
    argument.data.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return key_ == "data";
  }
  bool start_object(size_t /*size*/) override { return ++depth_ <= deepest; }
  bool start_array(size_t /*size*/) override { return ++depth_ <= deepest; }
  bool end_object() override { return --depth_, true; }
  bool end_array() override { return --depth_, true; }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(number_integer_t /*number*/) override { return false; }
  bool number_float(number_float_t /*number*/, const string_t& /*text*/) override { return false; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int deepest = 3;
  static constexpr size_t most_axes = 32;
  std::string key_;
  int depth_ = 0;
};

}  // namespace

std::string default_attributes_json(const OpKind& kind) {
  JsonFields fields;
  kind.visit(nullptr, fields);
  return fields.json.dump(2) + '\n';
}

ElementTolerance read_tolerance(const std::string& path) {
  const auto file = MappedFile::open(path);
  const Json json = Json::parse(file->bytes(), nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) fail(R"({}: it is not a JSON object like {{"rtol": 0.001, "atol": 1e-5}})", path);
  const auto number = [&](const char* key, double absent) {
    if (!json.contains(key)) return absent;
    if (!json[key].is_number() || json[key] < 0) fail("{}: {} is not a number of 0 or more", path, key);
    return json[key].get<double>();
  };
  return {.atol = number("atol", test_data_tolerance.atol), .rtol = number("rtol", test_data_tolerance.rtol)};
}

SavedArgument parse_saved_argument(std::string_view bytes) {
  ArgumentReader reader;
  if (!Json::sax_parse(bytes, &reader, Json::input_format_t::msgpack))
    fail("it is cut short or damaged, or holds something else than one tensor");
  return std::move(reader.argument);
}

}  // namespace ferrule::cli
