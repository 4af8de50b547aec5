// What the command's tests cannot reach: the options of the interface, and damage to every byte of a file.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <protozero/pbf_writer.hpp>

#include "base/mapped_file.hpp"
#include "import/onnx/onnx.hpp"

namespace ferrule::onnx {
namespace {

class Import : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }
  void write(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }

  /// A model with the inputs x: f32[batch, length, 4] and y: f32[batch], which returns x.
  void write_open_model() const {
    const auto field = [](uint32_t number, const std::string& content) {
      std::string bytes;
      protozero::pbf_writer(bytes).add_bytes(number, content);
      return bytes;
    };
    const auto open = [&](const std::string& name) { return field(1, field(2, name)); };
    const auto input = [&](const std::string& name, const std::string& shape) {
      return field(11, field(1, name) + field(2, field(1, "\x08\x01" + field(2, shape))));
    };
    const std::string x = input("x", open("batch") + open("length") + field(1, "\x08\x04"));
    write(field(7, x + input("y", open("batch")) + field(12, field(1, "x"))) + field(8, "\x10\x12"));
  }

  std::string input_shapes(const ImportOptions& options) const {
    write_open_model();
    try {
      return join(import_model(ModelFiles(path), options).inputs(), " ",
                  [](const Port& input) { return to_string(input.value.shape()); });
    } catch (const InputError& error) {
      return std::string(error.what()).substr(path.size() + 2);
    }
  }

  const std::string path = format("{}ferrule-import-{}.onnx", testing::TempDir(), getpid());
};

TEST_F(Import, SettlesOpenDimensionsInOrderOfPrecedence) {
  EXPECT_EQ(input_shapes({}), "[batch, length, 4] [batch]");
  EXPECT_EQ(input_shapes({.open_dims = {3, 3}}), "[3, 3, 4] [3]");
  EXPECT_EQ(input_shapes({.dim_params = {{"length", 7}}, .open_dims = {3, 3}}), "[3, 7, 4] [3]");
  EXPECT_EQ(input_shapes({.input_shapes = {{"x", {2, 5, 6}}}}), "[2, 5, 6] [2]");
  EXPECT_EQ(input_shapes({.input_shapes = {{"x", {2, 5, 4}}}, .dim_params = {{"batch", 9}}}),
            "[2, 5, 4] [9]");
}

TEST_F(Import, GivesOpenDimensionsTheirRange) {
  write_open_model();
  EXPECT_EQ(import_model(ModelFiles(path), {.open_dims = {2, 8}}).inputs()[1].value.dim(0).bounds(),
            (Interval{2, 8}));
  EXPECT_EQ(read_inputs(ModelFiles(path))[1].type, (Type{DType::F32, {Dim::symbol("batch", {.min = 0})}}));
}

TEST_F(Import, RefusesOptionsThatFitNoInput) {
  EXPECT_EQ(input_shapes({.input_shapes = {{"z", {1}}}}), R"(there is no input "z"; the model has "x", "y")");
  EXPECT_EQ(input_shapes({.input_shapes = {{"x", {1}}}}),
            R"(input "x" has 3 axes but was given the shape [1])");
  EXPECT_EQ(input_shapes({.dim_params = {{"seq", 1}}}),
            R"(there is no open dimension "seq"; the model has "batch", "length")");
}

TEST_F(Import, ADamagedByteIsHarmlessOrAnInputError) {
  int refused = 0;
  for (const auto& folder : std::filesystem::directory_iterator("tests/onnx/cases")) {
    const std::string whole(MappedFile::open(folder.path() / "model.onnx")->bytes());
    write(whole);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    // Further on there are only weights. The last flip restores the byte.
    for (int i = 0; i < std::min<int64_t>(std::ssize(whole), 400); ++i) {
      for (const int flip : {0x01, 0x08, 0x80, 0}) {
        file.seekp(i).put(static_cast<char>(whole[i] ^ flip)).flush();
        try {
          import_model(ModelFiles(path));
        } catch (const InputError& error) {
          ASSERT_TRUE(std::string_view(error.what()).starts_with(path + ": ")) << error.what();
          ++refused;
        }
      }
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace ferrule::onnx
