#include "tune/expected.hpp"

#include <algorithm>
#include <numeric>

#include "base/parallel.hpp"
#include "ops/evaluate.hpp"
#include "region/region_builder.hpp"

namespace ferrule {
namespace {

void set_point(Ints& point, const Shape& shape, int64_t position) {
  point.resize(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) point[axis] = position % shape[axis];
}

/// Steps axes [first, last) of `point` through `shape`. False once they are all 0 again.
bool advance(Ints& point, const Shape& shape, size_t first, size_t last) {
  for (size_t axis = last; axis-- > first;) {
    if (++point[axis] < shape[axis]) return true;
    point[axis] = 0;
  }
  return false;
}

/// Reads an operand where it is, since one of a huge problem is not worth widening for a few samples.
class Reader {
 public:
  Reader(const View& view, const Tensor& flat)
      : shape(evaluate(view.shape)),
        strides(evaluate(view.strides)),
        offset_(view.offset.value()),
        flat_(flat) {
    if (bit_width(flat.dtype()) <= 16) {
      Ints patterns(int64_t{1} << bit_width(flat.dtype()));
      std::iota(patterns.begin(), patterns.end(), 0);
      const Tensor all = Tensor::from_integers(patterns.size() > 256 ? DType::U16 : DType::U8,
                                               {std::ssize(patterns)}, patterns);
      values_ = Tensor(flat.dtype() == DType::Bool ? DType::U8 : flat.dtype(), all.shape(), all.storage())
                    .to_reals();
    } else if (flat.dtype() != DType::F32) {
      flat_ = flat.cast(DType::F64);
    }
  }

  int64_t offset_of(const Ints& point) const {
    return std::inner_product(point.begin(), point.end(), strides.begin(), offset_);
  }

  double operator[](int64_t at) const {
    if (values_.empty())
      return flat_.dtype() == DType::F32 ? flat_.data<float>()[at] : flat_.data<double>()[at];
    return values_[values_.size() > 256 ? flat_.data<uint16_t>()[at] : flat_.data<uint8_t>()[at]];
  }

  Shape shape;
  Ints strides;

 private:
  int64_t offset_;
  Tensor flat_;
  /// Of each bit pattern of a narrow type.
  std::vector<double> values_;
};

struct Line {
  const Reader& reader;
  const Ints& start;
  size_t axis;
};

double dot(const Line& a, const Line& b, int64_t count) {
  const int64_t from_a = a.reader.offset_of(a.start), step_a = a.reader.strides[a.axis];
  const int64_t from_b = b.reader.offset_of(b.start), step_b = b.reader.strides[b.axis];
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += a.reader[from_a + i * step_a] * b.reader[from_b + i * step_b];
  return sum;
}

double product_at(const Reader& a, const Reader& b, const Ints& point) {
  const size_t last = point.size() - 1;
  Ints row = point, column = point;
  row[last] = column[last - 1] = 0;
  return dot({a, row, last}, {b, column, last - 1}, a.shape[last]);
}

double packed_product_at(const Reader& a, const WeightFormat& format, const Tensor& table,
                         const Ints& point) {
  const int64_t depth = a.shape[1], row = a.offset_of({point[0], 0}),
                first = point[1] * format.groups_in(depth);
  double sum = 0;
  for (int64_t k = 0; k < depth; ++k)
    sum += a[row + k * a.strides[1]] *
           WeightGroup(format, table, first + k / format.group).weight(k % format.group);
  return sum;
}

/// Each direction sums over the triples of points, one in each of x, w and y, that the window ties together.
class ConvSums {
 public:
  ConvSums(const ConvProblem& problem, const Reader& first, const Reader& second)
      : problem_(problem),
        first_(first),
        second_(second),
        x_shape_(evaluate(problem.x.shape)),
        w_shape_(evaluate(problem.w.shape)),
        y_shape_(evaluate(problem.y.shape)),
        pads_(evaluate(problem.conv.window.pad_before)),
        last_(x_shape_.size() - 1),
        filters_(w_shape_[0] / problem.conv.groups),
        channels_(w_shape_[last_]) {}

  double at(const Ints& point) const {
    if (element_count(first_.shape) == 0 || element_count(second_.shape) == 0) return 0;
    switch (problem_.direction) {
      case Direction::Forward: return forward(point);
      case Direction::BackwardData: return backward_data(point);
      case Direction::BackwardWeights: return backward_weights(point);
    }
    FERRULE_UNREACHABLE();
  }

 private:
  /// Sets the batch and spatial axes of `x`. False in the padding.
  bool locate_x(Ints& x, const Ints& w, const Ints& y) const {
    const Window& window = problem_.conv.window;
    x[0] = y[0];
    for (size_t axis = 1; axis < last_; ++axis) {
      x[axis] = y[axis] * window.strides[axis - 1] + w[axis] * window.dilations[axis - 1] - pads_[axis - 1];
      if (x[axis] < 0 || x[axis] >= x_shape_[axis]) return false;
    }
    return true;
  }

  /// The same for `y`. False if no window has this tap there.
  bool locate_y(const Ints& x, const Ints& w, Ints& y) const {
    const Window& window = problem_.conv.window;
    y[0] = x[0];
    for (size_t axis = 1; axis < last_; ++axis) {
      const int64_t start = x[axis] + pads_[axis - 1] - w[axis] * window.dilations[axis - 1];
      y[axis] = start / window.strides[axis - 1];
      if (start < 0 || start % window.strides[axis - 1] != 0 || y[axis] >= y_shape_[axis]) return false;
    }
    return true;
  }

  double forward(const Ints& y) const {
    Ints x(y.size()), w(y.size());
    w[0] = y[last_];
    x[last_] = y[last_] / filters_ * channels_;
    double sum = 0;
    do {
      if (locate_x(x, w, y)) sum += dot({first_, x, last_}, {second_, w, last_}, channels_);
    } while (advance(w, w_shape_, 1, last_));
    return sum;
  }

  double backward_data(const Ints& x) const {
    Ints w(x.size()), y(x.size());
    w[0] = y[last_] = x[last_] / channels_ * filters_;
    w[last_] = x[last_] % channels_;
    double sum = 0;
    do {
      if (locate_y(x, w, y)) sum += dot({first_, y, last_}, {second_, w, 0}, filters_);
    } while (advance(w, w_shape_, 1, last_));
    return sum;
  }

  double backward_weights(const Ints& w) const {
    Ints x(w.size()), y(w.size());
    y[last_] = w[0];
    x[last_] = w[0] / filters_ * channels_ + w[last_];
    double sum = 0;
    do {
      if (locate_x(x, w, y)) sum += first_[first_.offset_of(y)] * second_[second_.offset_of(x)];
    } while (advance(y, y_shape_, 0, last_));
    return sum;
  }

  const ConvProblem& problem_;
  const Reader &first_, &second_;
  Shape x_shape_, w_shape_, y_shape_;
  Ints pads_;
  size_t last_;
  int64_t filters_, channels_;
};

/// An expression in a region's variables, at each position of `shape`.
Ints index_at(Dim index, const Region& region, Shape shape, const Ints& positions) {
  const Dims& variables = region.outer;
  std::erase(shape, 1);
  Ints steps;
  for (const Dim variable : variables) {
    const std::optional<Dim> step = linear_coefficient(index, variable);
    if (step && step->is_constant()) steps.push_back(step->value());
  }
  const int64_t origin = substitute(index, [](Dim) { return 0; }).value();
  Ints indices, point;
  for (const int64_t position : positions) {
    set_point(point, shape, position);
    const auto coordinate = [&](Dim variable) {
      return point[std::ranges::find(variables, variable) - variables.begin()];
    };
    indices.push_back(steps.size() == variables.size()
                          ? std::inner_product(point.begin(), point.end(), steps.begin(), origin)
                          : substitute(index, coordinate).value());
  }
  return indices;
}

/// What a prologue or an epilogue stores at these positions. `result` gives its Result of a slot.
Tensor stored_at(const Region& region, const Shape& shape, const Tensors& inputs, const Ints& positions,
                 const std::function<Tensor(int slot)>& result) {
  const Shape all = {std::ssize(positions)};
  const auto indices = [&](const Instruction& instruction) {
    return Tensor::from_integers(DType::I64, all, index_at(instruction.index, region, shape, positions));
  };
  const auto value_of = [&](const Instruction& instruction, const Tensors& args) {
    switch (instruction.code) {
      case Code::Result: return result(instruction.slot);
      case Code::Literal:
        return evaluate(Broadcast{to_dims(all)}, {literal_value(instruction).reshaped({1})})[0];
      case Code::Index: return indices(instruction);
      case Code::Load: return evaluate(Gather{}, {inputs[instruction.slot], indices(instruction)})[0];
      case Code::Apply: return evaluate(Elementwise{instruction.fn}, args)[0];
      case Code::Convert: return args[0];
      default: FERRULE_UNREACHABLE();
    }
  };
  Tensors values;
  for (const Instruction& instruction : std::span(region.body).first(region.body.size() - 1)) {
    Tensors args;
    for (const int arg : instruction.args) args.push_back(values[arg]);
    values.push_back(
        value_of(instruction, args).cast(is_float(instruction.dtype) ? DType::F64 : instruction.dtype));
  }
  return values[region.body.back().args[0]];
}

/// Each sum of a PreparedConvProblem reads one pixel, and only those pixels go through the prologue.
Tensor prepared_sums_at(const Contraction& contraction, const Tensors& inputs, const Ints& positions) {
  const Reader x(*contraction.operands[0], inputs[0]), w(*contraction.operands[1], inputs[1]);
  const Ints& strides = conv_in(contraction.problem)->conv.window.strides;
  const int64_t channels = x.shape.back();
  std::vector<double> pixels, weights;
  Ints each_channel, point;
  for (const int64_t position : positions) {
    set_point(point, contraction.shape, position);
    Ints tap(point.size());
    tap[0] = point.back();
    for (size_t axis = 0; axis < strides.size(); ++axis) point[axis + 1] *= strides[axis];
    for (int64_t channel = 0; channel < channels; ++channel) {
      point.back() = tap.back() = channel;
      pixels.push_back(x[x.offset_of(point)]);
      weights.push_back(w[w.offset_of(tap)]);
      each_channel.push_back(channel);
    }
  }
  const auto given = [&](int) { return Tensor::from_reals(DType::F64, {std::ssize(pixels)}, pixels); };
  const std::vector<double> prepared =
      stored_at(*contraction.prologue, {channels}, inputs, each_channel, given).to_reals();
  std::vector<double> sums(positions.size());
  for (size_t i = 0; i < prepared.size(); ++i) sums[i / channels] += prepared[i] * weights[i];
  return Tensor::from_reals(DType::F64, {std::ssize(sums)}, sums);
}

/// `half` is 1 for the second half of a gated product's columns.
Tensor sums_at(const Contraction& contraction, const Tensors& inputs, const Ints& positions, int half) {
  if (contraction.prologue != nullptr) return prepared_sums_at(contraction, inputs, positions);
  const Reader first(*contraction.operands[0], inputs[0]);
  const auto* packed = contraction.problem.as<PackedProblem>();
  const Reader second(*contraction.operands[1], packed ? Tensor() : inputs[1]);
  std::optional<ConvSums> conv;
  if (const auto* problem = contraction.problem.as<ConvProblem>()) conv.emplace(*problem, first, second);
  Tensor sums(DType::F64, {std::ssize(positions)});
  parallel_for(sums.size(), 1, [&](int64_t begin, int64_t end) {
    Ints point;
    for (int64_t i = begin; i < end; ++i) {
      set_point(point, contraction.shape, positions[i]);
      point.back() += half * contraction.shape.back();
      sums.data<double>()[i] = conv     ? conv->at(point)
                               : packed ? packed_product_at(first, packed->format, inputs[1], point)
                                        : product_at(first, second, point);
    }
  });
  return sums;
}

}  // namespace

Contraction::Contraction(const Problem& problem) : problem(problem) {
  if (const MatMulProblem* matmul = product_in(problem)) {
    operands = {&matmul->a, &matmul->b};
    epilogue = &matmul->epilogue;
    shape = evaluate(matmul->result_shape());
    if (is_gated(problem)) shape.back() /= 2;
  } else {
    const ConvProblem& conv = *conv_in(problem);
    operands = {&conv.input(0), &conv.input(1)};
    epilogue = &conv.epilogue;
    shape = evaluate(conv.result_shape());
    if (const auto* prepared = problem.as<PreparedConvProblem>()) prologue = &prepared->prologue;
  }
}

double Contraction::depth() const {
  return std::max(
      1.0, operation_count(problem) / 2 / static_cast<double>(std::max<int64_t>(element_count(shape), 1)));
}

Expected expected_at(const Contraction& contraction, const Tensors& inputs, const Ints& positions) {
  const Region& epilogue = *contraction.epilogue;
  const auto sums = [&](int half) { return sums_at(contraction, inputs, positions, half); };
  return {index_at(epilogue.body.back().index, epilogue, contraction.shape, positions),
          stored_at(epilogue, contraction.shape, inputs, positions, sums).to_reals()};
}

}  // namespace ferrule
