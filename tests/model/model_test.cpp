#include "api/model.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "api/saved/message.hpp"
#include "api/saved/program_file.hpp"
#include "api/variants.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

using Message = saved::MessageWriter;

constexpr int64_t width = 80, float_code = 1, int64_code = 7;

Message port(std::string_view name, int64_t type, const Message& shape) {
  return Message().text(1, name).message(2,
                                         Message().message(1, Message().number(1, type).message(2, shape)));
}

/// y = ReduceSum(x[rows, 80] w, axes[1]), where w is all ones. The field numbers are those of onnx.proto.
std::string summed_product() {
  const std::vector<float> ones(width * width, 1);
  const Message w = Message()
                        .number(1, width)
                        .number(1, width)
                        .number(2, float_code)
                        .text(8, "w")
                        .text(9, {reinterpret_cast<const char*>(ones.data()), ones.size() * sizeof(float)});
  const Message rows = Message().message(1, Message().text(2, "rows")).message(1, Message().number(1, width));
  const Message graph =
      Message()
          .message(1, Message().text(1, "x").text(1, "w").text(2, "p").text(4, "MatMul"))
          .message(1, Message().text(1, "p").text(1, "axes").text(2, "y").text(4, "ReduceSum"))
          .message(5, w)
          .message(11, port("x", float_code, rows))
          .message(11, port("axes", int64_code, Message().message(1, Message().number(1, 1))))
          .message(12, port("y", float_code, {}));
  return Message().number(1, 8).message(7, graph).message(8, Message().number(2, 18)).bytes();
}

Source on_cpu(Source source) {
  source.compile.target = TargetKind::Cpu;
  return source;
}

Tensors inputs_for(int64_t rows, int64_t axis) {
  return {Tensor::from_reals(DType::F32, {rows, width}, std::vector<double>(rows * width, 1)),
          Tensor::from_integers(DType::I64, {1}, {axis})};
}

double first_output(const Model& model, const Tensors& inputs) {
  return Context(model.program_for(inputs)).run(inputs)[0].to_reals()[0];
}

/// Of each constant that the program's steps read.
std::vector<void*> weight_addresses(const std::shared_ptr<const Program>& program, const Tensors& inputs) {
  Context context(program);
  context.set_inputs(inputs);
  std::vector<WeightStore::Request> requests;
  const Plan& plan = program->plan();
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (int slot = 0; const int buffer : plan.steps[step].inputs) {
      if (const std::optional<Blob>& constant = plan.buffers[buffer].constant)
        requests.push_back({*constant, context.steps()[step].launch->packing(slot)});
      ++slot;
    }
  }
  return program->weights().fetch(requests);
}

std::string sealed(std::string file) {
  const uint64_t checksum = saved::checksum_of(*MappedFile::copy_of(file));
  std::memcpy(file.data() + file.size() - sizeof checksum, &checksum, sizeof checksum);
  return file;
}

TEST(Model, DeclaresItsPortsBeforeItCanBeCompiled) {
  const Model model(on_cpu(Source::from_bytes(summed_product())));
  EXPECT_EQ(model.general_program(), nullptr);
  EXPECT_FALSE(model.is_one_program());
  EXPECT_EQ(to_string(model.inputs().at(0).type), "f32[rows, 80]");
  EXPECT_EQ(model.outputs().at(0).name, "y");
  EXPECT_FALSE(model.outputs()[0].has_rank);
}

TEST(Model, ReadsOnlyTheValuesThatItNeeds) {
  const Model model(on_cpu(Source::from_bytes(summed_product())));
  const Tensors inputs = inputs_for(3, 0);
  std::vector<size_t> asked;
  const auto program =
      model.program_for({{DType::F32, {3, width}, nullptr}, {DType::I64, {1}, nullptr}}, [&](size_t i) {
        asked.push_back(i);
        return inputs[i];
      });
  EXPECT_EQ(asked, std::vector<size_t>{1});
  EXPECT_EQ(program, model.program_for(inputs_for(9, 0)));
}

TEST(Model, VariantsShareTheirWeights) {
  const Model model(on_cpu(Source::from_bytes(summed_product())));
  const Tensors first = inputs_for(3, 0), second = inputs_for(3, 1);
  ASSERT_NE(model.program_for(first), model.program_for(second));
  const std::vector<void*> addresses = weight_addresses(model.program_for(first), first);
  EXPECT_FALSE(addresses.empty());
  EXPECT_EQ(addresses, weight_addresses(model.program_for(second), second));
}

TEST(Model, ForgetsOldVariants) {
  // Any scale is another variant.
  const Message shape = Message().message(1, Message().number(1, 1));
  const Message graph =
      Message()
          .message(1, Message().text(1, "x").text(1, "").text(1, "scale").text(2, "y").text(4, "Resize"))
          .message(11, port("x", float_code, shape))
          .message(11, port("scale", float_code, shape))
          .message(12, port("y", float_code, {}));
  const Model model(on_cpu(Source::from_bytes(
      Message().number(1, 8).message(7, graph).message(8, Message().number(2, 18)).bytes())));
  std::vector<std::weak_ptr<const Program>> programs;
  for (size_t scale = 1; scale <= Variants::most_kept + 1; ++scale) {
    const Tensor value = Tensor::from_reals(DType::F32, {1}, {static_cast<double>(scale)});
    programs.push_back(model.program_for({value, value}));
  }
  EXPECT_TRUE(programs[0].expired());
  EXPECT_FALSE(programs[1].expired());
}

TEST(Model, ThreadsShareIt) {
  const Model model(on_cpu(Source::from_bytes(summed_product())));
  std::vector<std::jthread> threads;
  for (int64_t rows = 1; rows <= 8; ++rows) {
    threads.emplace_back([&model, rows] {
      const int64_t axis = rows % 2;
      EXPECT_EQ(first_output(model, inputs_for(rows, axis)), width * (axis == 0 ? rows : width));
    });
  }
}

TEST(SavedProgram, KeepsItsSource) {
  Source source = on_cpu(Source::from_bytes(summed_product()));
  source.import = {.dim_params = {{"rows", Dim::symbol("any \xff text", {2, 9})}}, .open_dims = {3, 7}};
  source.compile = {TargetKind::Cpu, DType::BF16, true, false, 3, true};
  source.compile.low_precision = {DType::F8E4M3FN, DType::I4, 64};
  source.compile.calibration = {{{"another node", {-0.1F, 3e38F}}, {"", {0, 0}}}, {"p", "any \xff text"}};
  const Source loaded = Source::from_bytes(Model(source).save_bytes("a note"));
  EXPECT_EQ(loaded.files.model()->bytes(), summed_product());
  EXPECT_EQ(loaded.import.dim_params, source.import.dim_params);
  EXPECT_EQ(loaded.import.open_dims, source.import.open_dims);
  const auto& [target, precision, narrow_io, fast_math, threads, exhaustive_tune, low_precision,
               calibration] = loaded.compile;
  EXPECT_EQ(std::tuple(target, precision, narrow_io, fast_math, threads, exhaustive_tune),
            std::tuple(TargetKind::Cpu, DType::BF16, true, false, 3, true));
  EXPECT_EQ(low_precision, source.compile.low_precision);
  EXPECT_EQ(calibration, source.compile.calibration);
  EXPECT_EQ(loaded.note, "a note");
}

TEST(SavedProgram, UsesItsPackedWeightsUnlessAnotherBuildMadeThem) {
  const Model model(on_cpu(Source::from_bytes(summed_product())));
  const Tensors inputs = inputs_for(3, 0);
  ASSERT_EQ(first_output(model, inputs), 3 * width);
  std::string file = model.save_bytes();
  EXPECT_EQ(Model::load_bytes(file)->save_bytes(), file);

  // With the source's weights zeroed, only the cache still has the ones.
  const std::string source = summed_product();
  const size_t weight_bytes = width * width * sizeof(float);
  file.replace(file.find(source) + source.find(std::string("\0\0\x80\x3f", 4)), weight_bytes, weight_bytes,
               '\0');
  EXPECT_EQ(first_output(*Model::load_bytes(sealed(file)), inputs), 3 * width);
  file[file.find(source_digest())] = '-';
  EXPECT_EQ(first_output(*Model::load_bytes(sealed(file)), inputs), 0);
}

TEST(SavedProgram, IsBoundBeforeItIsSaved) {
  const Model model(on_cpu(Source::from_file("examples/digits/digits.onnx")));
  const SavedWork work = Source::from_bytes(model.save_bytes()).cache->work;
  EXPECT_FALSE(work.weights.empty());
  EXPECT_FALSE(work.choices.empty());
}

TEST(SavedProgram, AnyChangedByteIsNoticed) {
  const std::string file(MappedFile::open("tests/model/format1/onnx.ferrule")->bytes());
  for (size_t i = 0; i < file.size(); ++i) {
    std::string changed = file;
    changed[i] ^= static_cast<char>(1 << i % 8);
    ASSERT_TRUE(fails_with("the saved program is", [&] { Source::from_bytes(changed); })) << i;
  }
}

TEST(SavedProgram, ALaterReleasesOptionIsRefused) {
  saved::ContainerWriter container;
  std::string file;
  container.write(Message().message(3, Message().number(99, 1)).bytes(), [&](auto bytes) { file += bytes; });
  EXPECT_TRUE(fails_with("from a newer Ferrule", [&] { Source::from_bytes(file); }));
}

}  // namespace
}  // namespace ferrule
