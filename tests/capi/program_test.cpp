// Compiling, options, ports, saving and cancelling.
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "harness.hpp"

namespace ferrule::test {
namespace {

Options on_cpu() { return std::move(Options().target(FERRULE_TARGET_CPU)); }

/// "x f32[rows 1..8, 4]".
std::string text_of(const ferrule_port& port) {
  std::string text = std::string(port.name) + " " + ferrule_dtype_name(port.dtype) + "[";
  for (int axis = 0; axis < port.rank; ++axis) {
    const auto [min, max, name] = port.dims[axis];
    text += (axis > 0 ? ", " : "") + (name != nullptr ? name + std::string(" ") : "") + std::to_string(min);
    if (max != min) text += ".." + (max == FERRULE_UNBOUNDED ? "" : std::to_string(max));
  }
  return text + "]";
}

Graph joined() {
  return Graph()
      .input("a", {"n", "m"})
      .input("b", {"n", "m"})
      .node("Concat", {"a", "b"}, {"c"}, {{"axis", 0}})
      .output("c");
}

TEST(Library, NamesItsVersionTypesAndOperators) {
  EXPECT_EQ(std::ranges::count(std::string_view(ferrule_version()), '.'), 2);
  EXPECT_STREQ(ferrule_dtype_name(FERRULE_BF16), "bf16");
  EXPECT_STREQ(ferrule_dtype_name(FERRULE_F8E8M0), "f8e8m0");
  EXPECT_EQ(ferrule_dtype_name(8), nullptr);
  EXPECT_EQ(ferrule_dtype_size(FERRULE_I4), 1);
  std::vector<std::string> names;
  while (const char* name = ferrule_onnx_operator(names.size())) names.emplace_back(name);
  EXPECT_TRUE(std::ranges::is_sorted(names));
  EXPECT_TRUE(std::ranges::binary_search(names, "Conv"));
}

TEST(Calibration, KeepsWideWhatTheSamplesOverflow) {
  const std::string model =
      Graph().input("x", {"n"}).node("Exp", {"x"}, {"e"}).node("Sqrt", {"e"}, {"y"}).output("y").model();
  Options options = on_cpu();
  options.precision(FERRULE_F16).calibration_sample({{"x", counting({3})}});
  EXPECT_TRUE(Program::from_bytes(model, options).wide_nodes().empty());
  options.calibration_sample({{"x", counting({13})}});
  const Program loaded = Program::from_bytes(Program::from_bytes(model, options).save_bytes());
  EXPECT_EQ(loaded.wide_nodes(), (std::vector<std::string>{"e", "y"}));
  EXPECT_NEAR(floats_of(loaded.run({counting({1}, 12)})[0])[0], 403.43, 0.01);
}

TEST(Calibration, WrongOptionsAreRefused) {
  EXPECT_TRUE(throws("i8 or f8e4m3fn, not f16", [] { Options().quantization(FERRULE_F16); }));
  EXPECT_TRUE(throws("i4 or i8, not u4", [] { Options().weight_quantization(FERRULE_U4); }));
  EXPECT_TRUE(throws("128 weights, not 48", [] { Options().weight_quantization(FERRULE_I4, 48); }));
  EXPECT_TRUE(throws("3 is not a ferrule_calibration_method", [] { Options().calibration_method(3); }));
  EXPECT_TRUE(throws("path is empty", [] { Options().calibration_folder(""); }));
  EXPECT_TRUE(throws("given twice", [] {
    Options().calibration_sample({{"x", counting({1})}, {"x", counting({1})}});
  }));
  EXPECT_TRUE(throws("names is NULL", [] {
    check(ferrule_options_add_calibration_sample(Options().get(), nullptr, nullptr, 1));
  }));
}

TEST(Library, NumbersItsTypesAsOnnxDoes) {
  for (ferrule_dtype dtype = FERRULE_F32; dtype <= FERRULE_F6E3M2; ++dtype) {
    if (ferrule_dtype_size(dtype) == 0) continue;
    const auto program = Program::from_bytes(Graph().input("x", {2}, dtype).output("x").model(), on_cpu());
    EXPECT_EQ(program.outputs()[0].dtype, dtype);
  }
}

TEST(Library, KeepsALastErrorForEachThread) {
  ferrule_program* program = nullptr;
  EXPECT_EQ(ferrule_compile(nullptr, nullptr, &program), FERRULE_INPUT_ERROR);
  std::thread([] { ferrule_fail(FERRULE_RUN_ERROR, "elsewhere"); }).join();
  EXPECT_STREQ(ferrule_last_error(), "path is NULL");
  EXPECT_EQ(program, nullptr);
}

TEST(Compile, ShowsOpenSizesAsFormulas) {
  const auto program = Program::from_bytes(joined().model(), on_cpu());
  EXPECT_EQ(text_of(program.inputs()[1]), "b f32[n 0.., m 0..]");
  EXPECT_EQ(text_of(program.outputs()[0]), "c f32[2*n 0.., m 0..]");
  EXPECT_EQ(program.target(), FERRULE_TARGET_CPU);
  EXPECT_NE(program.describe().find("concat"), std::string::npos);
}

TEST(Compile, SettlesDimensionsByShapeThenNameThenDefault) {
  const auto second_input = [](const Options& options) {
    return text_of(Program::from_bytes(joined().model(), options).inputs()[1]);
  };
  EXPECT_EQ(second_input(on_cpu().default_dim(3, 3)), "b f32[3, 3]");
  EXPECT_EQ(second_input(on_cpu().default_dim(3, 3).dim("n", 1, 8)), "b f32[n 1..8, 3]");
  EXPECT_EQ(second_input(on_cpu().input_shape("a", {2, 5})), "b f32[2, 5]");
  EXPECT_EQ(second_input(on_cpu().input_dims("a", {{1, 4, nullptr}, {2, 9, "width"}})),
            "b f32[n 1..4, width 2..9]");
}

TEST(Compile, NarrowsInputsAndOutputsOnlyIfAsked) {
  const std::string model = affine().model();
  EXPECT_EQ(Program::from_bytes(model, on_cpu().precision(FERRULE_F16)).outputs()[0].dtype, FERRULE_F32);
  EXPECT_EQ(Program::from_bytes(model, on_cpu().precision(FERRULE_F16).narrow_io(true)).outputs()[0].dtype,
            FERRULE_F16);
}

TEST(Compile, ReadsTensorFlow) {
  const std::string path = "tests/tf/cases/keras_network.pb";
  const Program whole(path, on_cpu());
  const Program part(path, on_cpu().format(FERRULE_FORMAT_TENSORFLOW).tf_output(whole.inputs()[0].name));
  EXPECT_STREQ(part.outputs().at(0).name, whole.inputs()[0].name);
  EXPECT_STRNE(whole.outputs().at(0).name, whole.inputs()[0].name);
}

TEST(Compile, RefusesByCause) {
  const auto compile = [](const Options& options) { Program::from_bytes(joined().model(), options); };
  EXPECT_TRUE(throws("missing.onnx", [] { Program("missing.onnx"); }));
  EXPECT_TRUE(throws("empty", [] { Program::from_bytes(""); }));
  EXPECT_TRUE(throws("not a saved program", [&] { compile(on_cpu().format(FERRULE_FORMAT_SAVED)); }));
  EXPECT_TRUE(throws("no input \"c\"", [&] { compile(on_cpu().input_shape("c", {1})); }));
  EXPECT_TRUE(throws("has 2 axes", [&] { compile(on_cpu().input_shape("a", {1})); }));
  EXPECT_TRUE(throws("no open dimension \"k\"", [&] { compile(on_cpu().dim("k", 1, 1)); }));
  EXPECT_TRUE(throws("both as", [&] { compile(on_cpu().input_dims("a", {{1, 2, "k"}, {1, 3, "k"}})); }));
  EXPECT_TRUE(throws("no TensorFlow graph", [&] { compile(on_cpu().tf_output("c")); }));
  EXPECT_TRUE(throws("need a precision", [&] { compile(on_cpu().narrow_io(true)); }));
  EXPECT_TRUE(throws("not a range", [] { Options().dim("n", 3, 2); }));
  EXPECT_TRUE(throws("f16 or bf16", [] { Options().precision(FERRULE_I8); }));
  EXPECT_TRUE(throws("not a ferrule_target", [] { Options().target(9); }));
  EXPECT_TRUE(throws("threads", [] { Options().threads(-1); }));
}

TEST(Save, KeepsOptionsAndNoteUnlessTheyAreSetAgain) {
  const auto original = Program::from_bytes(affine().model(), on_cpu().dim("rows", 1, 3).note("ours"));
  const std::string path = testing::TempDir() + "capi-" + std::to_string(getpid()) + ".ferrule";
  original.save(path);
  for (const Program& loaded : {Program(path), Program::from_bytes(original.save_bytes())}) {
    EXPECT_EQ(text_of(loaded.inputs()[0]), "x f32[rows 1..3, 4]");
    EXPECT_EQ(loaded.note(), "ours");
    EXPECT_EQ(floats_of(loaded.run({counting({2, 4})})[0]), affine_of(counting({2, 4})));
  }
  EXPECT_EQ(Program(path, Options().target(FERRULE_TARGET_REF)).target(), FERRULE_TARGET_REF);
  std::filesystem::remove(path);
}

TEST(Profile, TimesEachStep) {
  const auto program = Program::from_bytes(affine().model(), on_cpu());
  const std::string json = program.profile({counting({2, 4})}, 3);
  EXPECT_NE(json.find("\"median_ms\""), std::string::npos);
  EXPECT_NE(json.find("\"group\": \"neg\""), std::string::npos);
  EXPECT_TRUE(throws("iterations", [&] { program.profile({counting({2, 4})}, 0); }));
}

class Progress : public testing::Test {
 protected:
  Progress() {
    ferrule_set_progress_callback(
        [](void* user, const char* stage) -> int {
          auto& self = *static_cast<Progress*>(user);
          EXPECT_EQ(std::this_thread::get_id(), self.thread_);
          self.stages_.insert(stage);
          return stage == self.last_stage_;
        },
        this);
  }
  ~Progress() override { ferrule_set_progress_callback(nullptr, nullptr); }

  std::thread::id thread_ = std::this_thread::get_id();
  std::set<std::string> stages_;
  std::string last_stage_;
};

TEST_F(Progress, CancelsACompileAtEachStage) {
  const auto compile = [] {
    return Program("examples/digits/digits.onnx", on_cpu().default_dim(1, 1).threads(1));
  };
  compile();
  EXPECT_GE(stages_.size(), 5);
  for (const std::string& stage : std::set(stages_)) {
    last_stage_ = stage;
    EXPECT_TRUE(throws<Cancelled>("cancelled", compile)) << stage;
  }
  last_stage_.clear();
  EXPECT_EQ(compile().run({seeded({1, 1, 8, 8}, 0)})[1].shape(), (Shape{1, 10}));
}

TEST_F(Progress, CancelsALoopThatWouldNotEnd) {
  Graph body;
  body.input("i", {}, FERRULE_I64).input("go", {}, FERRULE_BOOL).input("v", {1});
  body.node("Neg", {"v"}, {"w"}).output("go").output("w");
  Graph graph;
  graph.input("trips", {}, FERRULE_I64).input("x", {1});
  graph.node("Loop", {"trips", "", "x"}, {"y"}, {{"body", &body}}).output("y");
  const auto program = Program::from_bytes(graph.model(), on_cpu());
  const auto run = [&](int64_t trips) { return program.run({Tensor(&trips, {}), counting({1}, 5)}); };
  last_stage_ = "running a loop";
  EXPECT_TRUE(throws<Cancelled>("cancelled", [&] { run(INT64_MAX / 2); }));
  last_stage_.clear();
  EXPECT_EQ(floats_of(run(3)[0]), Floats{-5});
}

}  // namespace
}  // namespace ferrule::test
