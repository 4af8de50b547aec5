// Interprets a chain on several vectors at a time, which share the cost of dispatch and hide each other's
// latency. Narrow rows are taken some at once.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// AVX2's vectors are half as long.
constexpr int together = HWY_TARGET == HWY_AVX2 ? 8 : 4;

template <int across, bool is_ragged>
void run_links(const ChainRun& p) {
  constexpr int rows = together / across;
  using Action = Link::Action;
  const int64_t last_row = p.rows - 1, last_column = (p.columns - 1) / lanes * lanes;
  HWY_ALIGN float held[Link::most_held][together * lanes], passed[3][together * lanes];

  for (int64_t row = 0; row <= last_row; row += rows) {
    for (int64_t column = 0; column <= last_column; column += across * lanes) {
      // Past the edge, a vector repeats the last one.
      int64_t row_of[rows], column_of[across];
      FERRULE_EACH(r, rows) row_of[r] = std::min(row + r, last_row);
      FERRULE_EACH(v, across) column_of[v] = std::min(column + v * lanes, last_column);
      const auto valid = [&](int i) HWY_ATTR {
        return hn::FirstN(floats, std::min(p.columns - column_of[i % across], lanes));
      };
      const auto load = [&](const float* data, int64_t stride, int i) HWY_ATTR {
        const float* from = data + row_of[i / across] * stride + column_of[i % across];
        return is_ragged ? hn::MaskedLoad(valid(i), floats, from) : hn::LoadU(floats, from);
      };

      Floats x[together], y[together];
      const auto fetch = [&](const ChainOperand& operand) __attribute__((always_inline)) HWY_ATTR {
        if (operand.form == ChainOperand::Form::Matrix) {
          FERRULE_EACH(i, together) y[i] = load(operand.data, operand.stride, i);
        } else if (operand.form == ChainOperand::Form::Column) {
          FERRULE_EACH(i, together) y[i] = all(operand.data[row_of[i / across] * operand.stride]);
        } else {
          FERRULE_EACH(i, together) y[i] = hn::Load(floats, held[operand.held] + i * lanes);
        }
      };
      FERRULE_EACH(i, together) x[i] = load(p.in, p.in_stride, i);
      for (const Link& link : p.links) {
        const ChainOperand& operand = p.operands[link.operands[0]];
#define FERRULE_BECOMES(value)              \
  FERRULE_EACH(i, together) x[i] = (value); \
  break
        switch (link.action) {
          case Action::Take: fetch(operand); FERRULE_BECOMES(y[i]);
          case Action::Add: fetch(operand); FERRULE_BECOMES(x[i] + y[i]);
          case Action::Sub: fetch(operand); FERRULE_BECOMES(x[i] - y[i]);
          case Action::Mul: fetch(operand); FERRULE_BECOMES(x[i] * y[i]);
          case Action::Div: fetch(operand); FERRULE_BECOMES(x[i] / y[i]);
          case Action::Min: fetch(operand); FERRULE_BECOMES(minimum(x[i], y[i]));
          case Action::Max: fetch(operand); FERRULE_BECOMES(maximum(x[i], y[i]));
          case Action::Relu: FERRULE_BECOMES(at_least(all(0), x[i]));
          case Action::Silu: FERRULE_BECOMES(x[i] * sigmoid(x[i]));
          case Action::Gelu: FERRULE_BECOMES(gelu(x[i]));
          case Action::Hold:
            FERRULE_EACH(i, together) hn::Store(x[i], floats, held[operand.held] + i * lanes);
            break;
          case Action::Call:
            for (int arg = 0; arg < 3; ++arg) {
              fetch(p.operands[link.operands[arg]]);
              FERRULE_EACH(i, together) hn::Store(y[i], floats, passed[arg] + i * lanes);
            }
            link.kernel(passed[0], passed[1], passed[2], passed[0], together * lanes);
            FERRULE_BECOMES(hn::Load(floats, passed[0] + i * lanes));
        }
#undef FERRULE_BECOMES
      }
      FERRULE_EACH(i, together) {
        float* to = p.out + row_of[i / across] * p.out_stride + column_of[i % across];
        is_ragged ? hn::BlendedStore(x[i], valid(i), floats, to) : hn::StoreU(x[i], floats, to);
      }
    }
  }
}

void run_chain(const ChainRun& run) {
  static constexpr std::array kernels = {run_links<1, false>, run_links<1, true>,  run_links<2, false>,
                                         run_links<2, true>,  run_links<4, false>, run_links<4, true>};
  const int form = run.columns <= lanes ? 0 : run.columns <= 2 * lanes ? 2 : 4;
  kernels[form + (run.columns % lanes != 0 ? 1 : 0)](run);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
