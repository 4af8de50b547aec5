#include <atomic>
#include <cstring>

#include "cuda_driver.hpp"
#include "harness.hpp"

namespace ferrule::test {
namespace {

/// `test.Twice` gives x[n, 4] and then x again as [2n, 4].
class Custom : public OnDevice {
 protected:
  ~Custom() override { ferrule_unregister_operator("test", "Twice"); }

  static void shape(const Call& call) {
    const Shape x = call.input(0).shape();
    call.set_output(0, call.input(0).dtype(), {call.combine(FERRULE_SIZE_MULTIPLY, x[0], 2), x[1]});
  }

  static void on_host(const Call& call) {
    const Tensor x = call.input(0);
    for (const int64_t half : {0, 1})
      std::copy_n(x.data<float>(), x.size(), call.output(0).data<float>() + half * x.size());
  }

  void on_gpu(const Call& call) {
    const Tensor x = call.input(0);
    EXPECT_EQ(x.memory(), FERRULE_MEMORY_GPU);
    ++gpu_calls_;
    seen_input_ = x.data(), seen_output_ = call.output(0).data();
    if (GetParam() == Device::Emulated) return on_host(call);
    for (const int64_t half : {0, 1}) {
      cuda("cuMemcpyDtoDAsync_v2", call.output(0).data<float>() + half * x.size(), x.data(),
           x.size() * sizeof(float), call.stream());
    }
  }

  void define(Operator definition) { register_operator("test", "Twice", std::move(definition)); }
  void define_for_gpu(bool is_recordable) {
    define({.shape = shape,
            .on_gpu = [this](const Call& call) { on_gpu(call); },
            .is_recordable = is_recordable});
  }

  static Graph alone() { return Graph().input("x", {"n", 4}).node("test.Twice", {"x"}, {"y"}).output("y"); }

  /// Between other steps, and with its result's size compared with another formula.
  static Graph among_others() {
    Graph graph;
    graph.input("x", {"n", 4}).node("Neg", {"x"}, {"negated"}).node("test.Twice", {"negated"}, {"twice"});
    return graph.node("Concat", {"x", "x"}, {"both"}, {{"axis", 0}})
        .node("Sub", {"both", "twice"}, {"y"})
        .output("y");
  }

  void expect_right_results(const Program& program) const {
    for (int turn = 0; turn < 8; ++turn) {
      const int rows = turn < 5 ? 2 : turn - 5;
      Floats expected;
      for (int i = 0; i < 8 * rows; ++i) expected.push_back(2 * (turn + i % (4 * rows)));
      EXPECT_EQ(floats_of(program.run({counting({rows, 4}, turn)})[0]), expected) << turn;
    }
  }

  int gpu_calls_ = 0;
  void *seen_input_ = nullptr, *seen_output_ = nullptr;
};
FERRULE_TEST_ON_ALL(Custom);

TEST_P(Custom, RunsOnTheHostForAnySizes) {
  define({shape, on_host});
  const Program program = compile(among_others());
  EXPECT_STREQ(program.outputs()[0].dims[0].name, "2*n");
  expect_right_results(program);
  expect_right_results(Program::from_bytes(program.save_bytes()));
  expect_right_results(Program::from_bytes(among_others().model(), options().target(FERRULE_TARGET_REF)));
}

TEST_P(Custom, KeepsItsTypesInANarrowedModel) {
  define({shape, on_host});
  expect_right_results(Program::from_bytes(among_others().model(), options().precision(FERRULE_F16)));
}

TEST_P(Custom, RunsOnTheGpuAndIsRecordedOnlyIfItMayBe) {
  define_for_gpu(false);
  if (!is_gpu()) {
    EXPECT_TRUE(throws("only a GPU function", [&] { compile(alone()); }));
    return;
  }
  expect_right_results(compile(among_others()));
  EXPECT_EQ(std::exchange(gpu_calls_, 0), 7);
  define_for_gpu(true);
  expect_right_results(compile(among_others()));
  EXPECT_EQ(gpu_calls_, GetParam() == Device::Gpu ? 3 : 7);
}

TEST_P(Custom, SeesTheCallersOwnTensorsOnceTheyComeAgain) {
  const auto note = [&](const Call& call) {
    seen_input_ = call.input(0).data(), seen_output_ = call.output(0).data();
  };
  define({shape, note, note});
  const Program program = compile(alone());
  const Tensor x = on_device(counting({1, 4})), y = on_device(counting({2, 4}));
  for (int i = 0; i < (is_gpu() ? 2 : 1); ++i) program.run({x}, {y});
  EXPECT_EQ(seen_input_, x.data());
  EXPECT_EQ(seen_output_, y.data());
}

TEST_P(Custom, RunsInALoopAndOnConstants) {
  std::atomic<int> calls = 0;
  define({shape, [&](const Call& call) { ++calls, on_host(call); }});
  Graph body;
  body.input("i", {}, FERRULE_I64).input("go", {}, FERRULE_BOOL).input("v", {"m", 4});
  body.node("test.Twice", {"v"}, {"w"}).output("go").output("w");
  Graph graph;
  graph.input("trips", {}, FERRULE_I64).constant("c", counting({1, 4})).node("test.Twice", {"c"}, {"start"});
  const Program program =
      compile(graph.node("Loop", {"trips", "", "start"}, {"y"}, {{"body", &body}}).output("y"));
  EXPECT_EQ(calls, 0);
  const Tensor y = program.run({tensor_of(Shape{2}, {})})[0];
  EXPECT_EQ(y.shape(), (Shape{8, 4}));
  EXPECT_EQ(floats_of(y).back(), 3);
  EXPECT_EQ(calls, 3);
}

TEST_P(Custom, ReadsAttributesAndOptionalInputsAndGivesSeveralOutputs) {
  const auto check_node = [](const Call& call) {
    EXPECT_EQ(call.node_name(), "a");
    EXPECT_EQ(call.input_count(), 3);
    EXPECT_EQ(call.input(1).dtype(), FERRULE_NONE);
    EXPECT_EQ(call.number<int64_t>("count", 0), 3);
    EXPECT_EQ(call.number("scale", 0.F), 0.5);
    EXPECT_EQ(call.number("absent", 7.F), 7);
    EXPECT_EQ(Tensor::view(call.attribute("list")->value).shape(), Shape{1});
    EXPECT_EQ(floats_of(Tensor::view(call.attribute("reals")->value)), (Floats{1, 2}));
    EXPECT_EQ(floats_of(Tensor::view(call.attribute("table")->value)), (Floats{0, 1, 2}));
    EXPECT_STREQ(call.attribute("mode")->strings[0], "\"quick\"");
    EXPECT_STREQ(call.attribute("names")->strings[1], "b");
    EXPECT_EQ(ferrule_call_attribute(call.get(), 7), nullptr);
  };
  define({[&](const Call& call) {
            check_node(call);
            call.set_output(0, FERRULE_I64, {});
            call.set_output(1, FERRULE_F32, call.input(2).shape());
          },
          [&](const Call& call) {
            check_node(call);
            *call.output(0).data<int64_t>() = call.input(0).size();
            call.output(1).copy_from(call.input(2));
          }});
  Graph graph;
  graph.input("x", {"n", 4}).constant("c", counting({2}, 8));
  graph.node("test.Twice", {"x", "", "c"}, {"a", "b"},
             {{"count", 3},
              {"scale", 0.5F},
              {"list", Shape{4}},
              {"reals", Floats{1, 2}},
              {"table", counting({3})},
              {"mode", "\"quick\""},
              {"names", Graph::Names{"a", "b"}}});
  const Tensors results =
      compile(graph.node("Neg", {"b"}, {"y"}).output("a").output("y")).run({counting({3, 4})});
  EXPECT_EQ(*results[0].data<int64_t>(), 12);
  EXPECT_EQ(floats_of(results[1]), (Floats{-8, -9}));
}

TEST_P(Custom, FailuresBecomeErrorsThatNameTheNode) {
  std::function<void()> fail = [] {};
  define({shape, [&](const Call& call) { fail(), on_host(call); }});
  const Program program = compile(among_others());
  const auto run = [&] { program.run({counting({2, 4})}); };
  fail = [] { throw std::logic_error("no luck"); };
  EXPECT_TRUE(throws<RunError>("node \"twice\" (custom): no luck", run));
  fail = [] { throw InputError("too cold"); };
  EXPECT_TRUE(throws("node \"twice\": too cold", run));
  fail = [] { throw std::bad_alloc(); };
  EXPECT_TRUE(throws<OutOfMemory>("node \"twice\"", run));
  fail = [] {};
  expect_right_results(program);
}

TEST_P(Custom, AShapeFunctionCannotMistakeAnOpenSize) {
  const auto refuses = [&](std::string_view cause, int64_t (*rows)(int64_t)) {
    define({[=](const Call& call) {
              call.set_output(0, FERRULE_F32, {rows(call.input(0).shape()[0]), 4});
            },
            on_host});
    return throws(cause, [&] { compile(alone()).run({counting({3, 4})}); });
  };
  EXPECT_TRUE(refuses("an open size can only be copied", [](int64_t n) { return 2 * n; }));
  EXPECT_TRUE(refuses("an open size can only be copied", [](int64_t n) { return n + 1; }));
  EXPECT_TRUE(refuses("gives f32[6, 4], but with open sizes it gave f32[2, 4]",
                      [](int64_t n) { return 2 * std::max<int64_t>(n, 1); }));
  EXPECT_TRUE(refuses("negative size", [](int64_t) -> int64_t { return -1; }));
  define({[](const Call&) {}, on_host});
  EXPECT_TRUE(
      throws("node \"y\" (test.Twice): its shape function did not set output 0", [&] { compile(alone()); }));
}

TEST_P(Custom, LastsAsLongAsAProgramUsesIt) {
  auto token = std::make_shared<int>();
  const std::weak_ptr watched = token;
  define({shape, [token = std::move(token)](const Call& call) { on_host(call); }});
  {
    const Program program = compile(among_others());
    unregister_operator("test", "Twice");
    EXPECT_TRUE(throws("unsupported operator: test.Twice", [&] { compile(alone()); }));
    expect_right_results(program);
    EXPECT_FALSE(watched.expired());
  }
  EXPECT_TRUE(watched.expired());
  EXPECT_TRUE(throws("no operator", [] { unregister_operator("test", "Twice"); }));
  EXPECT_TRUE(throws("needs a shape function", [&] { define({shape}); }));
}

}  // namespace
}  // namespace ferrule::test
