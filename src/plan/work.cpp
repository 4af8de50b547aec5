#include "plan/work.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ops/fft.hpp"
#include "ops/recurrence.hpp"
#include "sym/intern.hpp"
#include "tune/peak_rate.hpp"

namespace ferrule {
namespace {

double real(Dim size) { return static_cast<double>(size.value()); }

double elements(const Dims& shape, size_t first_axis = 0) {
  double count = 1;
  for (const Dim size : std::span(shape).subspan(first_axis)) count *= real(size);
  return count;
}

/// An axis that is broadcast reads one element.
double elements_read(const View& view) {
  double count = 1;
  for (int axis = 0; axis < view.rank(); ++axis)
    count *= view.strides[axis] == 0 ? std::min(real(view.shape[axis]), 1.0) : real(view.shape[axis]);
  return count;
}

/// A stride beyond the filter's size passes pixels over.
double share_under_windows(const ConvProblem& conv) {
  double share = 1;
  for (int axis = 1; axis < conv.x.rank() - 1; ++axis) {
    const double taps = real(conv.y.shape[axis]) * real(conv.w.shape[axis]);
    if (taps < real(conv.x.shape[axis])) share *= taps / real(conv.x.shape[axis]);
  }
  return share;
}

/// The pairs of a query and a key that one head scores.
double scored_pairs(const AttentionProblem& problem) {
  const double queries = real(problem.q.shape[2]), keys = real(problem.k.shape[2]);
  if (!problem.attention.causal) return queries * keys;
  const double seeing = std::min(queries, keys);
  return seeing * keys - seeing * (seeing - 1) / 2;
}

/// The elements at `first + i * stride + ...`, for each `i < extent`.
struct Lattice {
  struct Axis {
    int64_t stride, extent;
  };
  int64_t first = 0;
  /// Strides are positive, and descend.
  std::vector<Axis> axes;

  double size() const {
    double count = 1;
    for (const Axis& axis : axes) count *= static_cast<double>(axis.extent);
    return count;
  }

  bool contains(int64_t element) const {
    int64_t rest = element - first;
    if (rest < 0) return false;
    for (const auto [stride, extent] : axes) rest -= std::min(rest / stride, extent - 1) * stride;
    return rest == 0;
  }
};

/// The values of `variable` that the guards on it alone allow, as for one part of a concat.
Interval guarded_range(Dim variable, const Dims& guards) {
  Interval range = {0, variable.extent().value() - 1};
  for (const Dim guard : guards) {
    if (const auto offset = (guard - variable).constant()) range.min = std::max(range.min, -*offset);
    if (const auto last = (guard + variable).constant()) range.max = std::min(range.max, *last);
  }
  return range;
}

int64_t count_of(Interval range) { return std::max<int64_t>(range.max - range.min + 1, 0); }

/// Nothing if the index has a division or a looked-up variable.
std::optional<Lattice> lattice_of(const Instruction& load, const Dims& space) {
  Lattice lattice;
  Dim rest = load.index;
  for (const Dim variable : space) {
    const std::optional<Dim> coefficient = linear_coefficient(load.index, variable);
    if (!coefficient || !coefficient->is_constant()) return std::nullopt;
    const int64_t stride = coefficient->value();
    if (stride == 0) continue;
    const Interval range = guarded_range(variable, load.guards);
    rest = rest - variable * stride;
    lattice.first += stride * (stride > 0 ? range.min : range.max);
    lattice.axes.push_back({std::abs(stride), count_of(range)});
  }
  if (!rest.is_constant()) return std::nullopt;
  lattice.first += rest.value();
  std::ranges::sort(lattice.axes, std::greater(), &Lattice::Axis::stride);
  return lattice;
}

/// Counts a problem with all sizes known.
class Counter {
 public:
  Counter(const Plan& plan, const Step& step, const Bindings& sizes)
      : plan_(plan), step_(step), sizes_(sizes) {}

  Work count(const Problem& problem) && {
    add(problem);
    if (is_contraction(problem)) work_.operations = operation_count(problem);
    for (const auto& [buffer, count] : read_) work_.bytes += bytes(buffer, count);
    if (written_.empty()) {
      for (const int buffer : step_.outputs) written_[buffer] = HUGE_VAL;
    }
    for (const auto& [buffer, count] : written_) work_.bytes += bytes(buffer, count);
    return work_;
  }

 private:
  /// Of `count` elements, or of the whole buffer if that is less.
  double bytes(int buffer, double count) const {
    const Type& type = plan_.buffers[buffer].type;
    const auto size = static_cast<double>(type.size().evaluate(sizes_));
    return static_cast<double>(byte_size(type.dtype, std::llround(std::min(count, size))));
  }

  void read(int slot, double count) { read_[step_.inputs[slot]] += count; }

  void add(const Problem& problem) {
    std::visit([&](const auto& work) { add(work); }, problem.work);
  }

  void add(const Region& region) {
    Dims space = region.outer;
    space.insert(space.end(), region.row.begin(), region.row.end());
    // An instruction is needed once for each point of the variables with which its value changes.
    std::vector<double> points(region.body.size(), 1);
    for (const Dim variable : space) {
      const std::vector<bool> varies = region.varies_with({variable});
      for (size_t i = 0; i < points.size(); ++i) {
        if (varies[i])
          points[i] *= static_cast<double>(count_of(guarded_range(variable, region.body[i].guards)));
      }
    }

    std::vector<std::pair<int, Lattice>> lattices;
    for (size_t i = 0; i < points.size(); ++i) {
      const Instruction& instruction = region.body[i];
      if (instruction.code == Code::Apply) work_.operations += points[i];
      if (instruction.code == Code::Reduce) work_.operations += points[i] * real(region.row_size());
      if (instruction.code == Code::Store) written_[step_.outputs[instruction.slot]] += points[i];
      if (instruction.code != Code::Load) continue;
      if (std::optional<Lattice> lattice = lattice_of(instruction, space)) {
        lattices.emplace_back(instruction.slot, std::move(*lattice));
      } else {
        const Interval bounds = instruction.index.bounds();
        const double span = static_cast<double>(bounds.max) - static_cast<double>(bounds.min) + 1;
        read(instruction.slot, std::min(points[i], span));
      }
    }
    read_once(std::move(lattices));
  }

  /// A load that starts within a larger one of the same input is taken to lie within it.
  void read_once(std::vector<std::pair<int, Lattice>> loads) {
    std::ranges::stable_sort(loads, std::greater(), [](const auto& load) { return load.second.size(); });
    for (auto load = loads.begin(); load != loads.end() && load->second.size() > 0; ++load) {
      const auto covers = [&](const auto& larger) {
        return larger.first == load->first && larger.second.contains(load->second.first);
      };
      if (std::none_of(loads.begin(), load, covers)) read(load->first, load->second.size());
    }
  }

  void add(const MatMulProblem& product) {
    work_.contracted = product.a.dtype;
    read(0, elements_read(product.a));
    read(1, elements_read(product.b));
    add(product.epilogue);
  }

  void add(const ConvProblem& conv) {
    work_.contracted = conv.x.dtype;
    for (const int slot : {0, 1}) {
      const View& view = conv.input(slot);
      read(slot, elements_read(view) * (&view == &conv.x ? share_under_windows(conv) : 1));
    }
    add(conv.epilogue);
  }

  void add(const PackedProblem& packed) {
    const MatMulProblem& product = packed.product;
    work_.contracted = product.a.dtype;
    work_.bytes += elements(product.b.shape) * packed.format.packed_bytes() / packed.format.group;
    read(0, elements_read(product.a));
    add(product.epilogue);
  }

  void add(const GatedProblem& gated) { add(gated.product); }
  void add(const PreparedConvProblem& prepared) { add(prepared.conv); }

  void add(const PreparedProductProblem& prepared) {
    add(*prepared.product);
    work_.operations = operation_count(*prepared.product);
  }

  void add(const ConvPair& pair) {
    const bool stores_both = step_.outputs.size() == 2;
    read(0, elements_read(pair.first.x));
    read(1, elements_read(pair.first.w));
    read(pair.slot_of(1), elements_read(pair.second.w));
    if (stores_both) add(pair.first.epilogue);
    Region last = pair.second_epilogue();
    last.body.back().slot = stores_both ? 1 : 0;
    add(last);
    work_.contracted = pair.second.x.dtype;
    work_.operations = operation_count({pair.first}) + operation_count({pair.second});
  }

  void add(const AttentionProblem& problem) {
    work_.contracted = problem.q.dtype;
    const Dims& q = problem.q.shape;
    work_.operations = 2 * real(q[0]) * real(q[1]) * scored_pairs(problem) * real(q[3] + problem.v.shape[3]);
    read(0, elements_read(problem.q));
    read(1, elements_read(problem.k));
    read(2, elements_read(problem.v));
    if (problem.bias) read(3, elements_read(*problem.bias));
  }

  void add(const GroupNormProblem& norm) {
    work_.operations = 6 * elements(norm.x.shape);
    read(0, elements_read(norm.x));
    add(norm.epilogue);
  }

  void add(const PlainProblem& plain) {
    const Op& op = plain.op;
    const double written = elements(plain.outputs[0].shape);
    for (int slot = 0; slot < std::ssize(plain.inputs); ++slot) {
      const bool picks = slot == 0 && (op.as<Gather>() || op.as<Slice>());
      read(slot, picks ? written : elements(plain.inputs[slot].shape));
    }
    if (plain.inputs.empty()) return;
    const Dims& shape = plain.inputs[0].shape;
    if (op.as<Elementwise>() || op.as<Reduce>() || op.as<Scan>()) work_.operations = elements(shape);
    if (op.as<Softmax>()) work_.operations = 5 * written;
    if (op.as<Recurrence>()) work_.operations = 2 * elements(shape) * real(plain.inputs[1].shape[1]);
    if (op.as<MatMul>()) work_.operations = 2 * written * real(shape.back());
    if (op.as<Conv>()) work_.operations = 2 * written * elements(plain.inputs[1].shape, 1);
    // By convention, 5 n log n for each row of n complex numbers.
    if (op.as<Fft>() && written > 0)
      work_.operations = 2.5 * written * std::log2(real(shape[shape.size() - 2]));
  }

  const Plan& plan_;
  const Step& step_;
  const Bindings& sizes_;
  Work work_;
  /// Elements, by buffer.
  std::map<int, double> read_, written_;
};

}  // namespace

Work work_of(const Plan& plan, const Step& step, const Bindings& sizes) {
  const auto is_empty = [&](int buffer) { return plan.buffers[buffer].type.size().evaluate(sizes) == 0; };
  if (step.control() || std::ranges::all_of(step.outputs, is_empty)) return {};
  Work work;
  FormulaLease().run([&] { work = Counter(plan, step, sizes).count(specialized(step.problem, sizes)); });
  return work;
}

double peak_rate(const Roofline& roofline, const Work& work, bool fast_math) {
  return work.contracted ? peak_rate(roofline, *work.contracted, fast_math) : roofline.f32_rate;
}

}  // namespace ferrule
