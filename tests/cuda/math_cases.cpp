#include "math_cases.hpp"

#include <cmath>

#include "gpu_test.hpp"
#include "ops/evaluate.hpp"
#include "ops/ops.hpp"

namespace ferrule::cuda {

std::optional<DType> MathFunction::computed_in(DType type) const {
  if (formula ? is_float(type) : accepts(fn, type)) return type;
  if (is_integer(type) && accepts(fn, DType::F64)) return DType::F64;
  return std::nullopt;
}

Tensor MathFunction::expected(const Tensor& x, const Tensor& y) const {
  const DType type = computed_in(x.dtype()).value_or(x.dtype());
  if (formula) {
    std::vector<double> values = x.to_reals();
    const std::vector<double> others = y.to_reals();
    for (size_t i = 0; i < values.size(); ++i) values[i] = formula(values[i], others[i]);
    return Tensor::from_reals(type, x.shape(), values);
  }
  Tensors operands = {x.cast(type)};
  if (arity(fn) > 1) operands.push_back(y.cast(type));
  if (fn == Fn::Where) operands.insert(operands.begin(), evaluate(Elementwise{Fn::Less}, operands)[0]);
  return evaluate(Elementwise{fn}, operands)[0];
}

const std::vector<MathFunction>& math_functions() {
  static const std::vector<MathFunction> functions = [] {
    std::vector<MathFunction> all = {
        {"exp2", Fn::Exp, [](double x, double) { return std::exp2(x); }},
        {"exp10", Fn::Exp, [](double x, double) { return std::pow(10, x); }},
        {"log10", Fn::Log, [](double x, double) { return std::log10(x); }},
        {"remainder", Fn::Fmod, [](double x, double y) { return std::remainder(x, y); }}};
    for (size_t i = 0; i < fn_names().size(); ++i) {
      const auto fn = static_cast<Fn>(i);
      const bool is_keyword = fn == Fn::Not || fn == Fn::And || fn == Fn::Or || fn == Fn::Xor;
      all.push_back({format("{}{}", is_keyword ? "bit_" : "", name_of(fn)), fn});
    }
    return all;
  }();
  return functions;
}

KernelSource math_kernel(const MathFunction& function, std::string_view type, std::string_view result,
                         int64_t count, const std::vector<int>& widths, const std::string& declarations) {
  const char* operands =
      std::array{"x[i]", "x[i], y[i]", "math::less(x[i], y[i]), x[i], y[i]"}.at(arity(function.fn) - 1);
  std::string body;
  int64_t row = 0;
  for (const int width : widths) {
    const auto of_width = [&](std::string_view lane) {
      return width == 0 ? std::string(lane) : format("Vec<{}, {}>", lane, width);
    };
    body +=
        format(R"(
      if (const u32 i = thread_index() + 256 * block_index(); i < {4}) {{
        const {2} *x = ({2}*)p.buffers[0], *y = ({2}*)p.buffers[1];
        static_assert(Same<decltype(math::{0}({1})), {3}>);
        (({3}*)p.buffers[2])[{5} * {4} + i] = math::{0}({1});
      }})",
               function.name, operands, of_width(type), of_width(result), count / std::max(width, 1), row++);
  }
  return test_kernel(function.name, body, declarations);
}

}  // namespace ferrule::cuda
