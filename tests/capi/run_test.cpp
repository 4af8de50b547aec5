// Runs on the caller's tensors.
#include "harness.hpp"

namespace ferrule::test {
namespace {

using Runs = OnDevice;
FERRULE_TEST_ON_ALL(Runs);

TEST_P(Runs, GiveResultsThatOutliveLaterRunsAndTheProgram) {
  std::vector<Tensors> results;
  {
    const Program program = compile(affine());
    for (int rows = 0; rows < 6; ++rows)
      results.push_back(program.run({counting({rows / 2, 4}, rows)}, {Tensor(memory()), Tensor()}));
  }
  for (int rows = 0; rows < 6; ++rows) {
    EXPECT_EQ(results[rows][0].memory(), memory());
    EXPECT_EQ(results[rows][0].shape(), (Shape{rows / 2, 4}));
    EXPECT_EQ(floats_of(results[rows][0]), affine_of(counting({rows / 2, 4}, rows)));
  }
}

/// Two sets of tensors get recordings of their own, and twelve are too many.
TEST_P(Runs, FollowAnyPatternOfAddresses) {
  const Program program = compile(affine());
  Tensors inputs, outputs;
  for (int i = 0; i < 12; ++i) {
    inputs.push_back(on_device(counting({3, 4})));
    outputs.push_back(on_device(counting({3, 4})));
  }
  int turn = 0;
  for (const int period : {1, 2, 12, 3, 8, 9, 1}) {
    for (int i = 0; i < 5 * period; ++i) {
      const Tensor x = counting({3, 4}, ++turn);
      inputs[i % period].copy_from(x);
      program.run({inputs[i % period]}, {outputs[i % period], Tensor(memory())});
      ASSERT_EQ(floats_of(outputs[i % period]), affine_of(x)) << period << " " << i;
    }
  }
}

TEST_P(Runs, TakeAnyStridesAndAlignmentInAnyMemory) {
  const Program program = compile(affine());
  const std::pair<int64_t, Shape> layouts[] = {{1, {}}, {0, {1, 3}}, {39, {-8, -2}}, {5, {9, 2}}};
  for (const ferrule_memory where : {ferrule_memory{FERRULE_MEMORY_HOST}, memory()}) {
    for (const auto& [offset, strides] : layouts) {
      const Tensor in = counting({40}).copy_to(where), out = counting({40}).copy_to(where);
      Floats expected = floats_of(out);
      for (int i = 0; i < 12; ++i) {
        float& element = expected[offset + (strides.empty() ? i : i / 4 * strides[0] + i % 4 * strides[1])];
        element = 2 * element + 1;
      }
      const auto part = [&](const Tensor& whole) {
        return Tensor(whole.data<float>() + offset, {3, 4}, where, strides);
      };
      for (int repeat = 0; repeat < 3; ++repeat) program.run({part(in)}, {part(out), Tensor()});
      EXPECT_EQ(floats_of(out), expected) << where << " " << offset;
    }
    const Tensor row = counting({4}).copy_to(where);
    EXPECT_EQ(floats_of(program.run({Tensor(row.data<float>(), {2, 4}, where, {0, 1})})[0]),
              (Floats{1, 3, 5, 7, 1, 3, 5, 7}));
  }
}

TEST_P(Runs, MayOverwriteTheirInputs) {
  const Program program = compile(affine());
  const Tensor x = on_device(counting({1, 4}));
  Floats negated;
  for (int i = 0; i < 4; ++i) negated = floats_of(program.run({x}, {x, Tensor(memory())})[1]);
  EXPECT_EQ(floats_of(x), (Floats{15, 31, 47, 63}));
  EXPECT_EQ(negated, (Floats{-7, -15, -23, -31}));
}

TEST_P(Runs, ReturnInputsConstantsAndRepeats) {
  Graph graph;
  graph.input("a", {4}).input("b", {4}).constant("c", counting({4}, 20)).node("Neg", {"a"}, {"n"});
  const Program program = compile(graph.output("b").output("a").output("c").output("n").output("n"));
  const Tensor a = on_device(counting({4})), b = on_device(counting({4}, 10));
  Tensors results;
  for (int i = 0; i < 3; ++i)
    results = program.run({a, b}, {a, b, Tensor(), Tensor(memory()), Tensor(memory())});
  EXPECT_EQ(floats_of(a), (Floats{10, 11, 12, 13}));
  EXPECT_EQ(floats_of(b), (Floats{0, 1, 2, 3}));
  EXPECT_EQ(floats_of(results[2]), (Floats{20, 21, 22, 23}));
  for (const int i : {3, 4}) EXPECT_EQ(floats_of(results[i]), (Floats{0, -1, -2, -3}));
}

TEST_P(Runs, SizeOutputsThatTheDataDecides) {
  Graph graph;
  graph.input("x", {4}).input("keep", {4}, FERRULE_BOOL).node("Compress", {"x", "keep"}, {"y"}).output("y");
  const Program program = compile(graph);
  const auto run = [&](std::array<bool, 4> keep, const Tensor& y) {
    return floats_of(program.run({on_device(counting({4})), on_device(Tensor(keep.data(), {4}))}, {y})[0]);
  };
  EXPECT_EQ(run({true, false, true, true}, Tensor(memory())), (Floats{0, 2, 3}));
  EXPECT_EQ(run({}, Tensor()), Floats());
  const Tensor one = on_device(counting({1}));
  EXPECT_TRUE(throws("is f32[2] but was given f32[1]", [&] { run({true, true}, one); }));
  EXPECT_EQ(run({false, true}, one), Floats{1});
}

TEST_P(Runs, CompileForValuesThatDecideARank) {
  Graph graph;
  graph.input("x", {2, 2}).input("axes", {"count"}, FERRULE_I64);
  const Program program =
      compile(graph.node("ReduceSum", {"x", "axes"}, {"y"}, {{"keepdims", 0}}).output("y"));
  const auto sum = [&](const Shape& axes) {
    return floats_of(program.run({counting({2, 2}), on_device(tensor_of(axes, {std::ssize(axes)}))})[0]);
  };
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_EQ(sum({0}), (Floats{2, 4}));
    EXPECT_EQ(sum({1}), (Floats{1, 5}));
    EXPECT_EQ(sum({0, 1}), Floats{6});
  }
}

TEST_P(Runs, ReportABadIndexAndGoOn) {
  Graph graph;
  graph.input("i", {1}, FERRULE_I64).constant("table", counting({5}, 10));
  const Program program = compile(graph.node("Gather", {"table", "i"}, {"found"}).output("found"));
  const Tensor good = on_device(tensor_of(Shape{2}, {1})), bad = on_device(tensor_of(Shape{5}, {1}));
  EXPECT_TRUE(throws<RunError>("node \"found\" (gather): index 5", [&] { program.run({bad}); }));
  EXPECT_EQ(floats_of(program.run({good})[0]), Floats{12});

  const auto queue = [&](const Tensor& index) {
    return program.run_async({index}, {Tensor(memory())}, nullptr)[0];
  };
  EXPECT_TRUE(throws<RunError>("index 5", [&] { queue(bad), program.wait(); }));
  if (is_gpu()) {
    queue(bad), check(ferrule_gpu_synchronize());
    EXPECT_TRUE(throws<RunError>("in an earlier asynchronous run: node \"found\"", [&] { queue(good); }));
  }
  EXPECT_EQ(floats_of(queue(good)), Floats{12});
  program.wait();
}

TEST_P(Runs, SurviveRunningOutOfMemory) {
  Graph graph;
  graph.input("x", {"n", 1}).node("Transpose", {"x"}, {"row"}).node("Add", {"x", "row"}, {"table"});
  graph.node("CumSum", {"table", "zero"}, {"sums"}).constant("zero", tensor_of(Shape{0}, {}));
  const Program program = compile(graph.node("ReduceMax", {"sums"}, {"y"}, {{"keepdims", 0}}).output("y"));
  for (int repeat = 0; repeat < 2; ++repeat) {
    // On the host, more than a process has addresses, whatever the system would promise. No grid is that
    // large.
    const int64_t size = is_gpu() ? 1 << 19 : 1 << 23;
    if (GetParam() != Device::Emulated) {
      EXPECT_TRUE(throws<OutOfMemory>("memory", [&] { program.run({counting({size, 1})}); }));
    }
    EXPECT_TRUE(
        throws<OutOfMemory>("memory", [&] { Tensor::allocate(FERRULE_U8, {int64_t{1} << 48}, memory()); }));
    EXPECT_EQ(floats_of(program.run({counting({3, 1})})[0]), Floats{9});
  }
}

TEST_P(Runs, RefuseByCause) {
  const Program program = compile(affine());
  const Tensor x = counting({2, 4}), y = counting({2, 4});
  auto* elements = y.data<float>();
  const auto refuses = [&](std::string_view cause, const Tensors& inputs, const Tensors& outputs = {}) {
    return throws(cause, [&] { program.run(inputs, outputs); });
  };
  EXPECT_TRUE(refuses("1 inputs and 2 outputs, but was given 0 and 2", {}));
  EXPECT_TRUE(refuses("but was given f32[2, 3]", {counting({2, 3})}));
  EXPECT_TRUE(refuses("but was given i32[2, 4]", {Tensor(FERRULE_I32, elements, {2, 4})}));
  EXPECT_TRUE(refuses("input \"x\": its data is NULL", {Tensor(FERRULE_F32, nullptr, {2, 4})}));
  EXPECT_TRUE(refuses("negative size", {Tensor(elements, {-2, 4})}));
  EXPECT_TRUE(refuses("0 is not an element type", {Tensor()}));
  EXPECT_TRUE(refuses("beyond any memory", {Tensor(elements, {2, 4}, FERRULE_MEMORY_HOST, {INT64_MIN, 1})}));
  EXPECT_TRUE(refuses("not a ferrule_memory", {x}, {Tensor(7), Tensor()}));
  EXPECT_TRUE(
      refuses("output \"z\" is f32[2, 4] but was given f32[4, 2]", {x}, {Tensor(), counting({4, 2})}));
  EXPECT_TRUE(refuses("overlaps output \"y\"", {x}, {y, y}));
  EXPECT_TRUE(refuses("broadcast", {x}, {Tensor(elements, {2, 4}, FERRULE_MEMORY_HOST, {0, 1}), Tensor()}));
  if (is_gpu()) {
    EXPECT_TRUE(refuses("said to be on the GPU", {Tensor(elements, {2, 4}, FERRULE_MEMORY_GPU)}));
  }
  EXPECT_EQ(floats_of(program.run({x})[0]), affine_of(x));
}

using GpuMemory = OnDevice;
FERRULE_TEST_ON(GpuMemory, Device::Emulated, Device::Gpu);

TEST_P(GpuMemory, ServesProgramsOfEitherTarget) {
  for (const ferrule_target target : {FERRULE_TARGET_CPU, FERRULE_TARGET_GPU}) {
    const auto program = Program::from_bytes(affine().model(), options().target(target));
    for (const ferrule_memory where : {FERRULE_MEMORY_GPU, FERRULE_MEMORY_PINNED}) {
      const Tensor x = counting({2, 4}).copy_to(where);
      const Tensors results = program.run({x}, {Tensor(where), x.copy_to(where)});
      EXPECT_EQ(results[0].memory(), where);
      EXPECT_EQ(floats_of(results[0]), affine_of(x));
      EXPECT_EQ(floats_of(results[1])[7], -7);
    }
  }
}

}  // namespace
}  // namespace ferrule::test
