#include <array>
#include <numeric>

#include "harness.hpp"

namespace ferrule::test {
namespace {

struct Layer {
  Shape x, w, y;
  ConvWindow window;
  bool is_channels_last = false;
};

Shape strides_of(const Shape& shape, bool is_channels_last) {
  Shape strides(shape.size());
  int64_t stride = is_channels_last ? shape[1] : 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = is_channels_last && axis == 1 ? 1 : std::exchange(stride, stride * shape[axis]);
  }
  return strides;
}

/// Calls `visit` with each point of a shape.
void for_each_point(const Shape& shape, const std::function<void(const Shape&)>& visit, Shape point = {}) {
  if (point.size() == shape.size()) return visit(point);
  for (point.push_back(0); point.back() < shape[point.size() - 1]; ++point.back())
    for_each_point(shape, visit, point);
}

/// `values` are x, w and y in memory. The one that the direction computes is replaced.
void plain_loops(const Layer& layer, size_t result, std::array<Floats, 3>& values) {
  const auto& [pads, strides, dilations, groups] = layer.window;
  const auto at = [&](size_t tensor, const Shape& shape, const Shape& point) -> float& {
    return values[tensor][std::inner_product(point.begin(), point.end(),
                                             strides_of(shape, layer.is_channels_last).begin(), 0L)];
  };
  std::ranges::fill(values[result], 0);
  for_each_point(layer.y, [&](const Shape& y) {
    const auto add = [&](const Shape& w) {
      Shape x = {y[0], y[1] / (layer.y[1] / groups) * layer.w[1] + w[1]};
      for (size_t i = 0; i < strides.size(); ++i) {
        x.push_back(y[i + 2] * strides[i] + w[i + 2] * dilations[i] - pads[i]);
        if (x.back() < 0 || x.back() >= layer.x[i + 2]) return;
      }
      const std::array terms = {&at(0, layer.x, x), &at(1, layer.w, w), &at(2, layer.y, y)};
      *terms[result] += *terms[(result + 1) % 3] * *terms[(result + 2) % 3];
    };
    for_each_point(layer.w, add, {y[1]});
  });
}

class Convolutions : public OnDevice {
 protected:
  Convolution create(const Layer& layer, ferrule_conv_direction direction) const {
    const auto described = [&](const Shape& shape) {
      return Tensor(FERRULE_F32, nullptr, shape, memory(), strides_of(shape, layer.is_channels_last));
    };
    return {direction, described(layer.x), described(layer.w), described(layer.y), layer.window, options()};
  }

  /// With each tensor `offset` elements into its allocation.
  void expect_right(const Layer& layer, ferrule_conv_direction direction, int offset,
                    const std::function<void(float*, float*, float*)>& run) const {
    const size_t result = (direction + 2) % 3;
    std::array<Floats, 3> values;
    Tensors wholes, parts;
    for (const Shape& shape : {layer.x, layer.w, layer.y}) {
      const int64_t size = Tensor(FERRULE_F32, nullptr, shape).size();
      wholes.push_back(on_device(seeded({size + offset}, size)));
      parts.emplace_back(wholes.back().data<float>() + offset, Shape{size}, memory());
      values[parts.size() - 1] = floats_of(parts.back());
    }
    run(parts[0].data<float>(), parts[1].data<float>(), parts[2].data<float>());
    plain_loops(layer, result, values);
    const Floats actual = floats_of(parts[result]);
    // Winograd's transforms round even whole numbers.
    for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], values[result][i], 1e-3) << i;
  }

  const Layer plain_ = {{2, 4, 6, 5}, {8, 4, 3, 3}, {2, 8, 6, 5}, {{1, 1, 1, 1}, {1, 1}, {1, 1}}};
};
FERRULE_TEST_ON_ALL(Convolutions);

TEST_P(Convolutions, AreRightInEachDirection) {
  std::vector<Layer> layers = {
      {{2, 4, 7, 6}, {6, 2, 3, 2}, {2, 6, 3, 5}, {{1, 0, 0, 1}, {2, 1}, {1, 2}, 2}, true}};
  if (GetParam() != Device::Emulated) {
    layers.push_back(plain_);
    layers.push_back({{1, 3, 9}, {2, 3, 3}, {1, 2, 4}, {{0, 1}, {2}, {1}}});
    layers.push_back(
        {{1, 2, 3, 4, 3}, {2, 2, 2, 2, 1}, {1, 2, 2, 3, 3}, {Shape(6), Shape(3, 1), Shape(3, 1)}});
  }
  for (const Layer& layer : layers) {
    for (const auto direction :
         {FERRULE_CONV_FORWARD, FERRULE_CONV_BACKWARD_DATA, FERRULE_CONV_BACKWARD_WEIGHTS}) {
      SCOPED_TRACE(testing::PrintToString(layer.x) + " in direction " + std::to_string(direction));
      const Convolution conv = create(layer, direction);
      for (const int offset : {0, 1})
        expect_right(layer, direction, offset, [&](float* x, float* w, float* y) { conv.run(x, w, y); });
    }
  }
}

TEST_P(Convolutions, AreFoundQuickestFirstAndEachSolutionIsRight) {
  if (GetParam() == Device::Emulated) GTEST_SKIP() << "the emulator's times mean nothing";
  const Convolution conv = create(plain_, FERRULE_CONV_FORWARD);
  EXPECT_EQ(conv.find(FERRULE_EFFORT_IMMEDIATE, 1).size(), 1);
  const auto solutions = conv.find(FERRULE_EFFORT_FIND);
  ASSERT_GT(solutions.size(), 1);
  EXPECT_TRUE(solutions[0]->is_measured);
  for (const ferrule_conv_solution* solution : solutions) {
    SCOPED_TRACE(solution->solver);
    EXPECT_TRUE(!solution->is_measured || solution->milliseconds >= solutions[0]->milliseconds);
    const int64_t bytes = solution->workspace_bytes;
    const Tensor workspace = Tensor::allocate(FERRULE_U8, {bytes}, memory());
    expect_right(plain_, FERRULE_CONV_FORWARD, 0, [&](float* x, float* w, float* y) {
      EXPECT_TRUE(throws("workspace has",
                         [&] { conv.run(x, w, y, solution, nullptr, workspace.data(), bytes - 1); }));
      conv.run(x, w, y, solution, nullptr, workspace.data(), bytes);
    });
  }
  EXPECT_TRUE(create(plain_, FERRULE_CONV_FORWARD).find(FERRULE_EFFORT_IMMEDIATE, 1)[0]->is_measured);
}

TEST_P(Convolutions, RefuseByCause) {
  const auto refuses = [&](std::string_view cause, void (*change)(Layer&)) {
    Layer layer = plain_;
    change(layer);
    return throws(cause, [&] { create(layer, FERRULE_CONV_FORWARD); });
  };
  EXPECT_TRUE(refuses("y must be [2, 8, 6, 5] but is [2, 8, 7, 5]", [](Layer& layer) { layer.y[2] = 7; }));
  EXPECT_TRUE(refuses("cannot be 3 groups", [](Layer& layer) { layer.window.groups = 3; }));
  EXPECT_TRUE(refuses("strides must be 1 to", [](Layer& layer) { layer.window.strides[0] = 0; }));
  EXPECT_TRUE(refuses("the filter spans 19", [](Layer& layer) { layer.window.dilations[0] = 9; }));
  EXPECT_TRUE(refuses("w: the tensors must all have", [](Layer& layer) { layer.w.pop_back(); }));
  EXPECT_TRUE(refuses("x: it is empty", [](Layer& layer) { layer.x[0] = 0; }));
  const Tensor dense(FERRULE_F32, nullptr, {1, 1, 2}), one(FERRULE_F32, nullptr, {1, 1, 1});
  EXPECT_TRUE(throws("leave gaps", [&] {
    Convolution(0, Tensor(FERRULE_F32, nullptr, {1, 1, 2}, 0, {4, 4, 2}), one, dense);
  }));
  EXPECT_TRUE(throws("one float type", [&] {
    Convolution(0, dense, Tensor(FERRULE_F16, nullptr, {1, 1, 1}), dense);
  }));
  const ferrule_conv_solution foreign = {};
  float element = 0;
  EXPECT_TRUE(throws("not one that", [&] { create(plain_, 0).run(&element, &element, &element, &foreign); }));
}

}  // namespace
}  // namespace ferrule::test
