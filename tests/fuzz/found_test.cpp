// Each file under found/READER once crashed, hung or exhausted that reader.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/mapped_file.hpp"
#include "readers.hpp"

namespace ferrule::fuzz {
namespace {

TEST(Fuzz, WhatWasFoundIsRefused) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("tests/fuzz/found")) {
    if (entry.is_directory()) continue;
    const std::string reader = entry.path().parent_path().filename();
    EXPECT_FALSE(feed(reader, MappedFile::open(entry.path())->bytes())) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Fuzz, SoundFilesAreAccepted) {
  EXPECT_TRUE(feed("onnx", MappedFile::open("examples/digits/digits.onnx")->bytes()));
  EXPECT_TRUE(feed("npy", MappedFile::open("examples/digits/samples.npy")->bytes()));
  EXPECT_TRUE(feed("graph_def", MappedFile::open("tests/tf/cases/layers.pb")->bytes()));
  EXPECT_TRUE(feed("saved", MappedFile::open("tests/model/format1/onnx.ferrule")->bytes()));
  EXPECT_TRUE(feed("text", "input %x: f32[n]\noutput y = relu(%x)"));
}

}  // namespace
}  // namespace ferrule::fuzz
