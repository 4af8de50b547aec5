// Winograd's transforms, as Toom and Cook have them: a line of taps is a polynomial, evaluated at 0, at some
// roots with either sign, and at infinity. A tile takes one pass down its columns and one along its lines.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

template <WinogradAxis axis>
struct Transform {
  static constexpr int points = axis.points, results = axis.results(), pairs = std::max(points / 2 - 1, 0);
  /// For six points, these round several times less than 1 and 2 do.
  static constexpr std::array<double, 3> roots =
      points == 6 ? std::array{0.625, 1.5, 0.0} : std::array{1.0, 0.5, 2.0};

  /// The coefficients, as a polynomial in x^2, of the product of x^2 - root^2 over all pairs but one.
  static constexpr std::array<double, 4> product_without(int left_out) {
    std::array<double, 4> c = {1};
    for (int pair = 0; pair < pairs; ++pair) {
      for (int k = 3; k >= 0 && pair != left_out; --k)
        c[k] = (k > 0 ? c[k - 1] : 0) - roots[pair] * roots[pair] * c[k];
    }
    return c;
  }
  static constexpr std::array products = {product_without(0), product_without(1), product_without(2),
                                          product_without(-1)};

  static constexpr double power(double base, int exponent) {
    return exponent == 0 ? 1 : base * power(base, exponent - 1);
  }

  /// What each tap adds to each point: its power there, over the product of the distances to the other
  /// points.
  static constexpr auto shares = [] {
    std::array<std::array<float, axis.taps>, points> all = {};
    for (int pair = 0; pair < pairs; ++pair) {
      const double root = roots[pair];
      double distances = 0;
      for (int k = 0; k < pairs; ++k) distances += 2 * products[pair][k] * power(root, 2 * k + 2);
      for (int tap = 0; tap < axis.taps; ++tap) {
        all[2 * pair + 1][tap] = static_cast<float>(power(root, tap) / distances);
        all[2 * pair + 2][tap] = static_cast<float>(power(-root, tap) / distances);
      }
    }
    all[0][0] = static_cast<float>(1 / products[3][0]);
    all[points - 1][axis.taps - 1] = 1;
    return all;
  }();

  /// The sum over every second sample, with these coefficients, the highest of which is 1.
  template <int degree>
  static HWY_INLINE Floats combined(const Floats* d, const std::array<double, 4>& c) {
    Floats sum = d[2 * degree];
    FERRULE_EACH(k, degree) sum = MulAdd(all(static_cast<float>(c[k])), d[2 * k], sum);
    return sum;
  }

  static HWY_INLINE void of_samples(const Floats* d, Floats* t, int stride) {
    t[0] = combined<pairs>(d, products[3]);
    if constexpr (points > 1) {
      FERRULE_EACH(pair, pairs) {
        const Floats even = combined<pairs - 1>(d + 2, products[pair]),
                     odd = combined<pairs - 1>(d + 1, products[pair]);
        const Floats root = all(static_cast<float>(roots[pair]));
        t[(2 * pair + 1) * stride] = MulAdd(root, odd, even);
        t[(2 * pair + 2) * stride] = hn::NegMulAdd(root, odd, even);
      }
      t[(points - 1) * stride] = combined<pairs>(d + 1, products[3]);
    }
  }

  static HWY_INLINE void of_taps(const Floats* g, Floats* t) {
    t[0] = g[0] * all(shares[0][0]);
    FERRULE_EACH(pair, pairs) {
      Floats parts[2];
      FERRULE_EACH(tap, axis.taps) {
        const Floats share = all(shares[2 * pair + 1][tap]);
        parts[tap % 2] = tap < 2 ? g[tap] * share : MulAdd(g[tap], share, parts[tap % 2]);
      }
      t[2 * pair + 1] = parts[0] + parts[1], t[2 * pair + 2] = parts[0] - parts[1];
    }
    t[points - 1] = g[axis.taps - 1];
  }

  static HWY_INLINE void to_results(const Floats* m, Floats* y, int stride) {
    if constexpr (points == 1) {
      y[0] = m[0];
    } else {
      Floats parts[pairs][2];
      FERRULE_EACH(pair, pairs) {
        parts[pair][0] = m[2 * pair + 1] + m[2 * pair + 2],
        parts[pair][1] = m[2 * pair + 1] - m[2 * pair + 2];
      }
      FERRULE_EACH(k, results) {
        Floats sum = k == 0 ? m[0] : k + 1 == results ? m[points - 1] : all(0);
        FERRULE_EACH(pair, pairs) sum = MulAdd(all(powers[pair][k]), parts[pair][k % 2], sum);
        y[k * stride] = sum;
      }
    }
  }

  static constexpr auto powers = [] {
    std::array<std::array<float, results>, 3> all = {};
    for (int i = 0; i < 3 * results; ++i) all[i % 3][i / 3] = static_cast<float>(power(roots[i % 3], i / 3));
    return all;
  }();
};

template <WinogradAxis down, WinogradAxis along>
void transform_input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride,
                     int64_t vector_stride) {
  for (int64_t c = 0; c < channels; c += lanes, points += vector_stride) {
    const auto valid = hn::FirstN(floats, std::min(channels - c, lanes));
    Floats half[down.points * along.points], column[down.points], done[along.points];
    FERRULE_EACH(x, along.points) {
      FERRULE_EACH(y, down.points)
      column[y] = hn::MaskedLoad(valid, floats, pixels[y * along.points + x] + c);
      Transform<down>::of_samples(column, half + x, along.points);
    }
    float* to = points;
    FERRULE_EACH(y, down.points) {
      Transform<along>::of_samples(half + y * along.points, done, 1);
      FERRULE_EACH(x, along.points) hn::StoreU(done[x], floats, to), to += point_stride;
    }
  }
}

template <WinogradAxis down, WinogradAxis along>
void transform_weights(const float* taps, int64_t count, int line, float* points, int64_t point_stride) {
  Floats shares[down.taps];
  FERRULE_EACH(y, down.taps) shares[y] = all(Transform<down>::shares[line][y]);
  for (; count > 0; --count, taps += down.taps * along.taps * lanes, points += lanes) {
    Floats half[along.taps], done[along.points];
    FERRULE_EACH(x, along.taps) half[x] = all(0);
    FERRULE_EACH(y, down.taps) FERRULE_EACH(x, along.taps) {
      half[x] = MulAdd(hn::LoadU(floats, taps + (y * along.taps + x) * lanes), shares[y], half[x]);
    }
    Transform<along>::of_taps(half, done);
    FERRULE_EACH(x, along.points) hn::StoreU(done[x], floats, points + x * point_stride);
  }
}

template <WinogradAxis down, WinogradAxis along>
void transform_output(const float* points, int64_t point_stride, int64_t width, float* pixels,
                      int64_t line_stride) {
  for (int64_t c = 0; c < width; c += lanes) {
    Floats half[down.points * Transform<along>::results], line[along.points], done[Transform<down>::results];
    const float* from = points + c;
    FERRULE_EACH(y, down.points) {
      FERRULE_EACH(x, along.points) line[x] = hn::LoadU(floats, from), from += point_stride;
      Transform<along>::to_results(line, half + y, down.points);
    }
    FERRULE_EACH(x, Transform<along>::results) {
      Transform<down>::to_results(half + x * down.points, done, 1);
      FERRULE_EACH(y, Transform<down>::results)
      hn::StoreU(done[y], floats, pixels + y * line_stride + x * width + c);
    }
  }
}

template <WinogradAxis down, WinogradAxis along>
constexpr Winograd form = {down, along, transform_input<down, along>, transform_weights<down, along>,
                           transform_output<down, along>};

/// More points would round too much, and eight are for one axis alone.
constexpr WinogradAxis untouched = {1, 1}, two_of_three = {4, 3}, four_of_three = {6, 3},
                       two_of_five = {6, 5}, two_of_seven = {8, 7};
constexpr std::array winograd_forms = {form<four_of_three, four_of_three>, form<two_of_three, two_of_three>,
                                       form<two_of_five, two_of_five>,     form<untouched, four_of_three>,
                                       form<four_of_three, untouched>,     form<untouched, two_of_seven>,
                                       form<two_of_seven, untouched>};

/// The inputs' rows are a fixed distance apart, so that many need no register.
constexpr int most_point_rows(int64_t vectors) {
  return static_cast<int>(std::min<int64_t>(12, 6 * panel_vectors / vectors));
}

template <int rows, int vectors>
void multiply_point_tile(const PointProduct& p, int64_t row, uintptr_t upcoming) {
  float* const c = p.products + row * vectors * lanes;
  Floats sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = all(0);
  const float *inputs = p.inputs + row * lanes, *b = p.weights;
  const int64_t step = p.upcoming_step;
  for (int64_t left = p.depth; left > 0; left -= lanes, inputs += p.vector_stride) {
    for (const float *a = inputs, *end = a + std::min(left, lanes); a != end;
         ++a, b += vectors * lanes, upcoming += step) {
      __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2);
      Floats panel[vectors];
      FERRULE_EACH(v, vectors) panel[v] = hn::LoadU(floats, b + v * lanes);
      FERRULE_EACH(r, rows) {
        const Floats element = all(a[r * lanes]);
        FERRULE_EACH(v, vectors) sums[r][v] = MulAdd(element, panel[v], sums[r][v]);
      }
    }
  }
  if (p.adds) {
    FERRULE_EACH(r, rows)
    FERRULE_EACH(v, vectors) sums[r][v] += hn::LoadU(floats, c + (r * vectors + v) * lanes);
  }
  FERRULE_EACH(r, rows)
  FERRULE_EACH(v, vectors) hn::StoreU(sums[r][v], floats, c + (r * vectors + v) * lanes);
}

template <int... i>
constexpr auto point_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{
      multiply_point_tile<std::min(i / panel_vectors + 1, most_point_rows(i % panel_vectors + 1)),
                          i % panel_vectors + 1>...};
}

void multiply_points(const PointProduct& p) {
  static constexpr auto kernels = point_kernels(std::make_integer_sequence<int, 12 * panel_vectors>());
  static constexpr std::array most_rows = {most_point_rows(1), most_point_rows(2), most_point_rows(3),
                                           most_point_rows(4)};
  const int64_t vectors = p.width / lanes;
  auto upcoming = std::bit_cast<uintptr_t>(p.upcoming);
  for (int64_t row = 0, rows = 0; row < p.tiles; row += rows, upcoming += p.upcoming_step * p.depth) {
    rows = next_rows(p.tiles - row, most_rows[vectors - 1]);
    kernels[(rows - 1) * panel_vectors + vectors - 1](p, row, upcoming);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
