#include "tune/problem.hpp"

#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

std::string describe(const View& view) {
  return ferrule::format("{}{}{} by {} from {}", view.is_constant ? "constant " : "", name_of(view.dtype),
                         to_string(view.shape), to_string(view.strides), to_string(view.offset));
}

std::string describe(const Types& types) {
  return join(types, ", ", [](const Type& type) { return to_string(type); });
}

void specialize(Dims& dims, const Bindings& bindings) {
  for (Dim& dim : dims) dim = substitute(dim, bindings);
}

void specialize(View& view, const Bindings& bindings) {
  specialize(view.shape, bindings);
  specialize(view.strides, bindings);
  view.offset = substitute(view.offset, bindings);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
}

/// Spells a contraction out as a sum over a row, followed by its epilogue.
class SpelledOut {
 public:
  SpelledOut(const Region& epilogue, const Dims& result_shape, const Dims& summed)
      : row(point_in(summed, static_cast<int>(result_shape.size()))), epilogue_(epilogue) {
    auto variable = epilogue.outer.begin();
    for (const Dim size : result_shape) point.push_back(size == 1 ? 0 : *variable++);
  }

  int load(int slot, const View& view, const Dims& at, Dims guards = {}) {
    return builder_.load(view.dtype, slot, view.offset + dot(at, view.strides), std::move(guards));
  }

  Region sum_of_products(int a, int b) {
    Region region = {.outer = epilogue_.outer, .row = variables_among(row)};
    const int sum = builder_.reduce(ReduceKind::Sum, builder_.apply(Fn::Mul, {a, b}), region.row_size());
    std::vector<int> moved;
    for (Instruction instruction : epilogue_.body) {
      for (int& arg : instruction.args) arg = moved[arg];
      moved.push_back(instruction.code == Code::Result ? sum : builder_.add(std::move(instruction)));
    }
    region.body = builder_.take_body();
    if (region.row_size() == 0) region.row.clear();
    return simplified(std::move(region));
  }

  Dims point, row;

 private:
  const Region& epilogue_;
  RegionBuilder builder_;
};

Region spell_out(const MatMulProblem& problem) {
  SpelledOut work(problem.epilogue, problem.result_shape(), {problem.a.shape.back()});
  Dims left = work.point;
  Dims right = work.point;
  left.back() = right[right.size() - 2] = work.row[0];
  const int a = work.load(0, problem.a, left);
  return work.sum_of_products(a, work.load(1, problem.b, right));
}

Region spell_out(const ConvProblem& problem) {
  const Dims& filter = problem.w.shape;
  SpelledOut work(problem.epilogue, problem.result_shape(), {filter.begin() + 1, filter.end()});
  Dims guards;
  Dims pixel = under_window(problem.conv.window, problem.x.shape, work.point, work.row, guards);
  const Dim group = floor_div(work.point.back(), floor_div(filter[0], problem.conv.groups));
  pixel.back() = group * filter.back() + work.row.back();
  Dims weight = work.row;
  weight.insert(weight.begin(), work.point.back());
  const int x = work.load(0, problem.x, pixel, guards);
  return work.sum_of_products(x, work.load(1, problem.w, weight));
}

}  // namespace

View View::dense(const Type& type) {
  View view = {.dtype = type.dtype, .shape = type.shape, .strides = dense_strides(type.shape)};
  specialize(view, {});
  return view;
}

bool View::is_dense() const { return strides == dense({dtype, shape}).strides; }

Dims MatMulProblem::result_shape() const {
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  return shape;
}

Dims ConvProblem::result_shape() const {
  Dims shape = x.shape;
  for (int axis = 0; axis < conv.window.rank(); ++axis) {
    shape[axis + 1] = conv.window.positions(axis, x.shape[axis + 1], w.shape[axis + 1]);
  }
  shape.back() = w.shape[0];
  return shape;
}

std::string to_string(const Problem& problem) {
  const Overloaded describe_work = {
      [](const Region& region) { return "region\n" + to_string(region); },
      [](const MatMulProblem& p) {
        return ferrule::format("matmul\n{}\n{}\n{}", describe(p.a), describe(p.b), to_string(p.epilogue));
      },
      [](const ConvProblem& p) {
        return ferrule::format("{}\n{}\n{}\n{}", Op(p.conv).key(), describe(p.x), describe(p.w),
                               to_string(p.epilogue));
      },
      [](const AttentionProblem& p) {
        return ferrule::format("{}\n{}\n{}\n{}\n{}\n", Op(p.attention).key(), describe(p.q), describe(p.k),
                               describe(p.v), p.bias ? describe(*p.bias) : "no bias");
      },
      [](const PlainProblem& p) {
        return ferrule::format("{}\n{} -> {}\n", p.op.key(), describe(p.inputs), describe(p.outputs));
      },
  };
  return (problem.fast_math ? "fast " : "strict ") + std::visit(describe_work, problem.work);
}

Problem specialized(const Problem& problem, const Bindings& bindings) {
  const auto specialize_views = [&](auto&... views) { (specialize(views, bindings), ...); };
  const Overloaded specialize_work = {
      [&](Region& region) { region = specialized(std::move(region), bindings); },
      [&](MatMulProblem& p) {
        specialize_views(p.a, p.b);
        p.epilogue = specialized(std::move(p.epilogue), bindings);
      },
      [&](ConvProblem& p) {
        specialize_views(p.x, p.w, p.conv.window.pad_before, p.conv.window.pad_after);
        p.epilogue = specialized(std::move(p.epilogue), bindings);
      },
      [&](AttentionProblem& p) {
        specialize_views(p.q, p.k, p.v);
        if (p.bias) specialize_views(*p.bias);
      },
      [&](PlainProblem& p) {
        for (Type& type : p.inputs) specialize(type.shape, bindings);
        for (Type& type : p.outputs) specialize(type.shape, bindings);
      },
  };
  Problem result = problem;
  std::visit(specialize_work, result.work);
  return result;
}

std::optional<Region> as_region(const Problem& problem) {
  if (const auto* region = problem.as<Region>()) return *region;
  if (const auto* matmul = problem.as<MatMulProblem>()) return spell_out(*matmul);
  if (const auto* conv = problem.as<ConvProblem>()) return spell_out(*conv);
  return std::nullopt;
}

}  // namespace ferrule
