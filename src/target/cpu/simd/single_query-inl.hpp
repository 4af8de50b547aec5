// The two products of attention for one query. Each key and value is used once, so they are read where they
// lie, and not packed.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

template <int rows>
HWY_INLINE void dot_some_rows(const float* first, int64_t width, const float* x, float* products) {
  Floats sums[rows];
  FERRULE_EACH(r, rows) sums[r] = all(0);
  for (int64_t at = 0; at < width; at += lanes) {
    const hn::Mask<Tag> valid = hn::FirstN(floats, width - at);
    const Floats part = hn::MaskedLoad(valid, floats, x + at);
    FERRULE_EACH(r, rows)
    sums[r] = MulAdd(hn::MaskedLoad(valid, floats, first + r * width + at), part, sums[r]);
  }
  FERRULE_EACH(r, rows) products[r] = hn::GetLane(hn::SumOfLanes(floats, sums[r]));
}

void dot_rows(const float* rows, int64_t count, int64_t width, const float* x, float* products) {
  int64_t row = 0;
  for (; row + 8 <= count; row += 8) dot_some_rows<8>(rows + row * width, width, x, products + row);
  for (; row < count; ++row) dot_some_rows<1>(rows + row * width, width, x, products + row);
}

template <int vectors>
HWY_INLINE void add_some_columns(const float* rows, int64_t count, int64_t width, const float* weights,
                                 float* totals, int64_t columns) {
  const Strip<vectors> strip(columns);
  Floats sums[1][vectors];
  FERRULE_EACH(v, vectors) sums[0][v] = strip.load(totals, v);
  for (int64_t row = 0; row < count; ++row) {
    const Floats weight = all(weights[row]);
    FERRULE_EACH(v, vectors) sums[0][v] = MulAdd(strip.load(rows + row * width, v), weight, sums[0][v]);
  }
  strip.finish(sums, {totals}, 0);
}

void add_rows(const float* rows, int64_t count, int64_t width, const float* weights, float* sums) {
  int64_t at = 0;
  for (; at + 4 * lanes <= width; at += 4 * lanes)
    add_some_columns<4>(rows + at, count, width, weights, sums + at, 4 * lanes);
  for (; at < width; at += lanes)
    add_some_columns<1>(rows + at, count, width, weights, sums + at, std::min(lanes, width - at));
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
