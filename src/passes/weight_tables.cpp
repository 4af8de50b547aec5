#include "passes/weight_tables.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/hash.hpp"
#include "base/named_recipe.hpp"
#include "base/parallel.hpp"

namespace ferrule {
namespace {

/// Columns are worked on side by side: that reads whole cache lines of a row-major matrix, and vectorises.
constexpr int64_t lanes = 16;
using Lanes = std::array<float, lanes>;

void for_each_strip(int64_t columns, const std::function<void(int64_t first, int64_t count)>& body) {
  parallel_for((columns + lanes - 1) / lanes, 8, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * lanes; first < end * lanes; first += lanes)
      body(first, std::min(lanes, columns - first));
  });
}

Blob table(const WeightFormat& format, int64_t depth, int64_t columns, const std::string& key,
           std::function<void(const Tensor&)> fill) {
  const Shape shape = {columns, format.groups_in(depth), format.words()};
  const auto make = [shape, fill = std::move(fill)] {
    Tensor words(DType::U32, shape);
    std::memset(words.data(), 0, words.bytes());
    fill(words);
    return words;
  };
  return {DType::U32, shape, NamedRecipe{digest(to_string(format) + " of " + key), make}};
}

void copy_part(const CodedWeights& part, const Tensor& table, int64_t first_column) {
  const WeightFormat& format = part.op.format;
  const StoredMatrix& codes = part.codes;
  const Tensor stored = codes.blob.load(), scales = part.scales.load_floats(),
               zeros = part.zeros ? part.zeros->load_floats() : Tensor();
  const auto* bytes = stored.data<uint8_t>();
  const bool has_nibbles = codes.dtype != stored.dtype();
  // Moves signed codes up to start from 0.
  const uint32_t shift = is_signed_integer(codes.dtype) ? format.middle() : 0;
  const int64_t bits = format.bits, groups = table.shape()[1], stride = codes.depth_stride;

  const auto copy_codes = [&](int64_t place, int64_t count, uint32_t* words) {
    if (shift == 0 && stride == 1 && (has_nibbles ? (place | count) % 2 == 0 : bits == 8)) {
      std::memcpy(words, bytes + place * bits / 8, count * bits / 8);
      return;
    }
    for (uint64_t bit = 0, end = count * bits, at = place; bit < end; bit += bits, at += stride) {
      const uint32_t code = has_nibbles ? bytes[at / 2] >> (at % 2 * 4) & 15 : bytes[at];
      words[bit / 32] |= (code ^ shift) << bit % 32;
    }
  };
  for_each_strip(codes.columns, [&](int64_t first, int64_t count) {
    for (int64_t g = 0, k = 0; g < groups; ++g, k += format.group) {
      const int64_t code_row = codes.place(k, 0), scale_row = part.scales.place(k, 0),
                    zero_row = part.zeros ? part.zeros->place(k, 0) : 0;
      for (int64_t column = first; column < first + count; ++column) {
        const WeightGroup group(format, table, (first_column + column) * groups + g);
        copy_codes(code_row + column * codes.column_stride, std::min(format.group, codes.depth - k),
                   group.code_words());
        const float zero =
            part.zeros ? zeros.data<float>()[zero_row + column * part.zeros->column_stride] : 0;
        group.set_factors(scales.data<float>()[scale_row + column * part.scales.column_stride],
                          zero + static_cast<float>(shift));
      }
    }
  });
}

/// The nearest whole number from 0 to `top`, and 0 for a NaN.
float nearest_code(float x, float top) {
  constexpr float leaves_no_fraction = 0x1p23F;
  const float whole = x + leaves_no_fraction - leaves_no_fraction, positive = whole > 0 ? whole : 0;
  return positive < top ? positive : top;
}

/// The next bf16 away from 0.
float to_bf16(float x) {
  return std::isfinite(x) ? std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0xffff) & 0xffff0000) : NAN;
}

struct Factors {
  Lanes scale, zero;
};

/// Those that just cover the weights, and 0.
Factors covering(std::span<const Lanes> weights, const WeightFormat& format) {
  Lanes low = {}, high = {}, not_finite = {};
  for (const Lanes& row : weights) {
    for (int i = 0; i < lanes; ++i) {
      low[i] = row[i] < low[i] ? row[i] : low[i];
      high[i] = row[i] > high[i] ? row[i] : high[i];
      not_finite[i] += row[i] * 0;
    }
  }
  const auto middle = static_cast<float>(format.middle()), top = 2 * middle - 1;
  Factors factors;
  for (int i = 0; i < lanes; ++i) {
    const float scale =
        format.symmetric ? std::max(-low[i], high[i]) / (middle - 1) : high[i] / top - low[i] / top;
    factors.scale[i] = scale + not_finite[i];
    factors.zero[i] = format.symmetric ? middle : factors.scale[i] > 0 ? -low[i] / scale : 0;
  }
  return factors;
}

/// Rounds on a few grids near the covering one, fits each grid's scale by least squares, and keeps the grid
/// that misses least. A model suffers most from errors in its largest weights, which therefore count more,
/// and in its smallest, which often meet huge activations. Those stay near 0, since the zero is a whole code.
Factors fitted(std::span<const Lanes> weights, const Factors& cover, float top) {
  const float count = static_cast<float>(weights.size()), centre = top / 2;
  Lanes inverse, mean_square = {}, most_explained = {};
  Factors best = cover;
  for (int i = 0; i < lanes; ++i)
    inverse[i] = 1 / cover.scale[i], best.zero[i] = nearest_code(cover.zero[i], top);
  for (const Lanes& row : weights) {
    for (int i = 0; i < lanes; ++i) mean_square[i] += row[i] * inverse[i] * (row[i] * inverse[i]) / count;
  }
  for (const float stretch : {1.0F, 1.03F, 1.06F, 1.1F, 0.97F, 0.94F}) {
    // x is a weight in steps of the covering grid, and q is its code less the zero.
    Lanes zero, qq_sum = {}, qx_sum = {};
    for (int i = 0; i < lanes; ++i) zero[i] = nearest_code((cover.zero[i] - centre) * stretch + centre, top);
    for (const Lanes& row : weights) {
      for (int i = 0; i < lanes; ++i) {
        const float x = row[i] * inverse[i], q = nearest_code(x * stretch + zero[i], top) - zero[i];
        const float importance = mean_square[i] + x * x;
        qq_sum[i] += importance * q * q, qx_sum[i] += importance * q * x;
      }
    }
    for (int i = 0; i < lanes; ++i) {
      const float slope = qx_sum[i] / qq_sum[i];
      if (!(slope * qx_sum[i] > most_explained[i])) continue;
      most_explained[i] = slope * qx_sum[i];
      best.scale[i] = slope * cover.scale[i], best.zero[i] = zero[i];
    }
  }
  return best;
}

/// Rounds the scales to their type first, so that the codes make up for it.
void write_codes(std::span<const Lanes> weights, Factors factors, const WeightFormat& format,
                 const Tensor& table, int64_t first_group, int64_t columns) {
  const auto top = static_cast<float>(2 * format.middle() - 1);
  const int64_t groups = table.shape()[1], bits = format.bits, in_word = 32 / bits;
  Lanes inverse;
  for (int i = 0; i < lanes; ++i) {
    factors.scale[i] = to_bf16(factors.scale[i]);
    inverse[i] = 1 / factors.scale[i];
  }
  for (int64_t k = 0, number = first_group; k < std::ssize(weights); ++number) {
    for (int64_t word = 0; word < format.code_words(); ++word) {
      std::array<uint32_t, lanes> words = {};
      for (int64_t place = 0; place < in_word && k < std::ssize(weights); ++place, ++k) {
        const auto bit = static_cast<int>(place * bits);
        for (int i = 0; i < lanes; ++i) {
          const auto code = static_cast<int>(nearest_code(weights[k][i] * inverse[i] + factors.zero[i], top));
          words[i] |= static_cast<uint32_t>(code) << bit;
        }
      }
      for (int i = 0; i < columns; ++i)
        WeightGroup(format, table, number + i * groups).code_words()[word] = words[i];
    }
    for (int i = 0; i < columns; ++i)
      WeightGroup(format, table, number + i * groups).set_factors(factors.scale[i], factors.zero[i]);
  }
}

void round_weights(const StoredMatrix& matrix, const WeightFormat& format, int64_t run, const Tensor& table) {
  const Tensor floats = matrix.load_floats();
  for_each_strip(matrix.columns, [&](int64_t first, int64_t count) {
    std::vector<Lanes> weights;
    for (int64_t k = 0; k < matrix.depth; k += run) {
      weights.resize(std::min(run, matrix.depth - k));
      const float* from = floats.data<float>() + matrix.place(k, first);
      for (int64_t row = 0; row < std::ssize(weights); ++row) {
        for (int i = 0; i < count; ++i)
          weights[row][i] = from[row * matrix.depth_stride + i * matrix.column_stride];
      }
      const Factors cover = covering(weights, format);
      write_codes(
          weights,
          format.symmetric ? cover : fitted(weights, cover, static_cast<float>(2 * format.middle() - 1)),
          format, table, first * table.shape()[1] + k / format.group, count);
    }
  });
}

}  // namespace

Blob table_of(const std::vector<CodedWeights>& parts) {
  int64_t columns = 0;
  std::string key;
  for (const CodedWeights& part : parts) {
    columns += part.codes.columns;
    key += format("{}, {}, {};", part.codes.key(), part.scales.key(), part.zeros ? part.zeros->key() : "");
  }
  return table(parts[0].op.format, parts[0].codes.depth, columns, key, [parts](const Tensor& words) {
    int64_t column = 0;
    for (const CodedWeights& part : parts) {
      copy_part(part, words, column);
      column += part.codes.columns;
    }
  });
}

// bf16 has the range of f32, and its few digits cost nothing once the codes are rounded against them. At 8
// bits a zero would gain nothing that shows.
WeightFormat rounded_format(int64_t bits, int64_t group) {
  return {.bits = bits, .group = group, .scale = DType::BF16, .symmetric = bits == 8};
}

Blob rounded_table(const StoredMatrix& weights, const WeightFormat& format, int64_t run) {
  return table(format, weights.depth, weights.columns,
               ferrule::format("{} in runs of {}", weights.key(), run),
               [=](const Tensor& words) { round_weights(weights, format, run, words); });
}

}  // namespace ferrule
