// Loops over f32 arrays. A lane's result does not depend on its place, so neither does it on tiles or
// threads.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// In place of a mask that is known to be full, which AVX2 would still apply.
struct AllLanes {};
HWY_INLINE Floats where_valid(AllLanes /*valid*/, Floats x, Floats /*other*/) { return x; }
HWY_INLINE Floats where_valid(hn::Mask<Tag> valid, Floats x, Floats other) {
  return IfThenElse(valid, x, other);
}

/// Reads an operand without a branch: a uniform one is a vector whose every offset is masked to 0.
class Reader {
 public:
  HWY_INLINE Reader(Lanes x)  // NOLINT(google-explicit-constructor)
      : data_(x.data<float>()), mask_(x.uniform() ? 0 : -1) {
    if (!x.uniform()) return;
    hn::Store(all(*data_), floats, repeated_);
    data_ = repeated_;
  }
  Reader(const Reader&) = delete;

  HWY_INLINE Floats load(int64_t at, AllLanes /*valid*/ = {}) const {
    return hn::LoadU(floats, data_ + (at & mask_));
  }
  HWY_INLINE Floats load(int64_t at, hn::Mask<Tag> valid) const {
    return hn::MaskedLoad(valid, floats, data_ + (at & mask_));
  }

 private:
  HWY_ALIGN float repeated_[lanes];
  const float* data_;
  int64_t mask_;
};

template <auto f, class... Readers>
HWY_INLINE void map_readers(float* out, int64_t count, const Readers&... x) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) hn::StoreU(f(x.load(i)...), floats, out + i);
  if (i == count) return;
  const auto valid = hn::FirstN(floats, count - i);
  hn::BlendedStore(f(x.load(i, valid)...), valid, floats, out + i);
}

template <auto f, int... operands>
void map_lanes(Lanes a, Lanes b, Lanes c, void* out, int64_t count) {
  const Lanes args[] = {a, b, c};
  map_readers<f>(static_cast<float*>(out), count, Reader(args[operands])...);
}

HWY_INLINE Floats as_bool(hn::Mask<Tag> mask) { return IfThenElseZero(mask, all(1)); }
HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats multiply(Floats a, Floats b) { return a * b; }

#define FERRULE_UNARY(...) map_lanes<[](Floats x) HWY_ATTR { return __VA_ARGS__; }, 0>
#define FERRULE_BINARY(...) map_lanes<[](Floats a, Floats b) HWY_ATTR { return __VA_ARGS__; }, 0, 1>

HWY_INLINE Floats where(Floats condition, Floats a, Floats b) {
  return IfThenElse(condition == all(0), b, a);
}

MapKernel vector_map(Fn fn) {
  switch (fn) {
    case Fn::Neg: return FERRULE_UNARY(hn::Neg(x));
    case Fn::Abs: return FERRULE_UNARY(Abs(x));
    case Fn::Relu: return FERRULE_UNARY(IfThenZeroElse(x < all(0), x));
#if HWY_TARGET <= HWY_AVX2
    case Fn::Ceil: return FERRULE_UNARY(hn::Ceil(x));
    case Fn::Floor: return FERRULE_UNARY(hn::Floor(x));
    case Fn::Nearbyint: return FERRULE_UNARY(hn::Round(x));
#endif
    case Fn::Sqrt: return FERRULE_UNARY(hn::Sqrt(x));
    case Fn::Rsqrt: return FERRULE_UNARY(all(1) / hn::Sqrt(x));
    case Fn::Exp: return FERRULE_UNARY(exp(x));
    case Fn::Log: return FERRULE_UNARY(log(x));
    case Fn::Tanh: return FERRULE_UNARY(tanh(x));
    case Fn::Erf: return FERRULE_UNARY(erf(x));
    case Fn::Sigmoid: return FERRULE_UNARY(sigmoid(x));
    case Fn::Silu: return FERRULE_UNARY(x * sigmoid(x));
    case Fn::Gelu: return FERRULE_UNARY(gelu(x));
    case Fn::GeluTanh: return FERRULE_UNARY(gelu_tanh(x));
    case Fn::IsNan: return FERRULE_UNARY(as_bool(hn::IsNaN(x)));
    case Fn::IsInf: return FERRULE_UNARY(as_bool(Abs(x) == all(infinity)));
    case Fn::Not: return FERRULE_UNARY(all(1) - x);
    case Fn::Add: return map_lanes<add, 0, 1>;
    case Fn::Sub: return FERRULE_BINARY(a - b);
    case Fn::And:
    case Fn::Mul: return map_lanes<multiply, 0, 1>;
    case Fn::Div: return FERRULE_BINARY(a / b);
    case Fn::Min: return map_lanes<minimum, 0, 1>;
    case Fn::Or:
    case Fn::Max: return map_lanes<maximum, 0, 1>;
    case Fn::Xor: return FERRULE_BINARY(Abs(a - b));
    case Fn::Equal: return FERRULE_BINARY(as_bool(a == b));
    case Fn::Less: return FERRULE_BINARY(as_bool(a < b));
    case Fn::LessEqual: return FERRULE_BINARY(as_bool(a <= b));
    case Fn::Where: return map_lanes<where, 0, 1, 2>;
    default: return nullptr;
  }
}

#undef FERRULE_UNARY
#undef FERRULE_BINARY

/// Four chains hide the latency of `f`, and keep the partial sums short.
template <auto f>
HWY_INLINE Floats fold_vectors(const Reader& x, int64_t count, float identity) {
  Floats a = all(identity), b = a, c = a, d = a;
  int64_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    a = f(a, x.load(i)), b = f(b, x.load(i + lanes));
    c = f(c, x.load(i + 2 * lanes)), d = f(d, x.load(i + 3 * lanes));
  }
  for (; i < count; i += lanes) {
    const auto valid = hn::FirstN(floats, std::min(lanes, count - i));
    a = IfThenElse(valid, f(a, x.load(i, valid)), a);
  }
  return f(f(a, b), f(c, d));
}

HWY_INLINE float sum_of(const Reader& x, int64_t count) {
  return hn::GetLane(hn::SumOfLanes(floats, fold_vectors<add>(x, count, 0)));
}

HWY_INLINE float unless_nan(Floats x, Floats extreme) {
  return hn::GetLane(hn::AllFalse(floats, hn::IsNaN(x)) ? extreme : hn::NaN(floats));
}

HWY_INLINE float max_of(const Reader& x, int64_t count) {
  const Floats most = fold_vectors<maximum>(x, count, -infinity);
  return unless_nan(most, hn::MaxOfLanes(floats, most));
}

HWY_INLINE float min_of(const Reader& x, int64_t count) {
  const Floats least = fold_vectors<minimum>(x, count, infinity);
  return unless_nan(least, hn::MinOfLanes(floats, least));
}

template <auto of>
void fold_lanes(Lanes x, void* out, int64_t count) {
  *static_cast<float*>(out) = of(x, count);
}

FoldKernel vector_fold(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Sum: return fold_lanes<sum_of>;
    case ReduceKind::Max: return fold_lanes<max_of>;
    case ReduceKind::Min: return fold_lanes<min_of>;
    default: return nullptr;
  }
}

void add_to_f64(Lanes totals, Lanes x, Lanes /*unused*/, void* out, int64_t count) {
  constexpr hn::ScalableTag<double> doubles;
  constexpr int64_t width = hn::MaxLanes(doubles);
  auto* sums = static_cast<double*>(out);
  if (totals.uniform()) std::fill_n(sums, count, double{*totals.data<double>()});
  int64_t i = 0;
  for (; !x.uniform() && i + width <= count; i += width) {
    const auto wide =
        hn::PromoteTo(doubles, hn::LoadU(hn::Rebind<float, decltype(doubles)>(), x.data<float>() + i));
    hn::StoreU(hn::LoadU(doubles, sums + i) + wide, doubles, sums + i);
  }
  for (; i < count; ++i) sums[i] += x.data<float>()[x.uniform() ? 0 : i];
}

/// Calls `visit(x, at, valid)` for each vector of `x`, and stores what it returns.
template <class Visit>
HWY_INLINE void update_vectors(const float* x, float* out, int64_t count, Visit visit) {
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes)
    hn::StoreU(visit(hn::LoadU(floats, x + i), i, AllLanes()), floats, out + i);
  if (i == count) return;
  const auto valid = hn::FirstN(floats, count - i);
  hn::BlendedStore(visit(hn::MaskedLoad(valid, floats, x + i), i, valid), valid, floats, out + i);
}

float exponentiate_scores(float* x, float scale, Lanes bias, int64_t count, float& most) {
  const Reader biases(bias);
  // A NaN need not reach the maximum, since it reaches the sum.
  Floats largest[2] = {all(most), all(most)}, sum = all(0);
  update_vectors(x, x, count, [&](Floats score, int64_t at, auto valid) HWY_ATTR {
    score = MulAdd(score, all(scale), biases.load(at, valid));
    largest[0] = hn::Max(where_valid(valid, score, largest[0]), largest[0]);
    std::swap(largest[0], largest[1]);
    return score;
  });
  most = hn::GetLane(hn::MaxOfLanes(floats, hn::Max(largest[0], largest[1])));
  const Floats shift = all(most == -infinity ? 0 : most);
  update_vectors(x, x, count, [&](Floats score, int64_t, auto valid) HWY_ATTR {
    // Weights too small to matter become 0 before they are subnormal, which would slow their products.
    const Floats weight = where_valid(valid, exp_from<-69>(score - shift), all(0));
    sum += weight;
    return weight;
  });
  return hn::GetLane(hn::SumOfLanes(floats, sum));
}

void softmax(const float* x, float* y, int64_t count, bool logarithm) {
  constexpr int64_t piece = 64 * lanes;
  const Floats most = all(max_of(Lanes(x), count));
  // A peak weighs 1, beside which small weights would be lost. So the peaks are summed apart.
  double rest = 0, peaks = 0;
  for (int64_t at = 0; at < count; at += piece) {
    Floats sum = all(0), found = all(0);
    update_vectors(
        x + at, y + at, std::min(piece, count - at), [&](Floats score, int64_t, auto valid) HWY_ATTR {
          const Floats shifted = score - most, weight = where_valid(valid, exp_from<-104>(shifted), all(0));
          const Floats peak = IfThenElseZero(shifted == all(0), weight);
          sum += weight - peak, found += peak;
          return logarithm ? shifted : weight;
        });
    rest += hn::GetLane(hn::SumOfLanes(floats, sum)), peaks += hn::GetLane(hn::SumOfLanes(floats, found));
  }
  const Floats factor = all(logarithm ? 1 : static_cast<float>(1 / (rest + peaks)));
  const Floats term = all(logarithm ? static_cast<float>(-std::log1p(rest + (peaks - 1))) : 0);
  update_vectors(y, y, count,
                 [&](Floats value, int64_t, auto) HWY_ATTR { return MulAdd(value, factor, term); });
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
