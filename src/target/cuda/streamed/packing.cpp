#include "target/cuda/streamed/packing.hpp"

#include <array>
#include <cstring>

#include "base/convert.hpp"
#include "base/float_types.hpp"
#include "base/parallel.hpp"

namespace ferrule::cuda::streamed {
namespace {

constexpr int tile_columns = device::StreamedWeights::tile_columns, lane_bits = 128;

/// For each column of a tile and each depth of a chunk, the bit at which its value starts.
std::vector<int> places_in_chunk(const device::StreamedWeights& form) {
  std::vector<int> places;
  for (int column = 0; column < tile_columns; ++column) {
    for (int k = 0; k < form.chunk(); ++k) {
      const int lane = column % 8 * 4 + k % 16 / 4, pair = k / 16 * 4 + k % 4 / 2 * 2 + column / 8;
      const int half = std::max(form.bits, 16), pair_bit = pair * form.bits;
      const int bit = pair_bit / half * 2 * half + pair_bit % half + k % 2 * half;
      places.push_back((bit / lane_bits * 32 + lane) * lane_bits + bit % lane_bits);
    }
  }
  return places;
}

}  // namespace

std::optional<std::string> objection_to_operands(const Problem& problem) {
  const MatMulProblem* product = product_in(problem);
  if (product == nullptr || product->a.rank() != 2) return "not a product of two matrices";
  const View &x = product->a, &b = product->b;
  if (!is_activation_type(x.dtype) || b.dtype != x.dtype) return "needs f32, f16 or bf16";
  if (!b.is_constant || !is_static(b.shape) || !is_static(b.strides) || !b.offset.is_constant() ||
      ferrule::product(b.shape) == 0)
    return "needs constant weights";
  if (std::max(b.shape[0].value(), b.shape[1].value()) >= 1 << 27) return "has too many weights";
  if (x.strides[1] != 1) return "needs contiguous rows";
  return std::nullopt;
}

Weights::Weights(const Problem& problem) {
  const View& b = product_in(problem)->b;
  form = {.bits = bit_width(b.dtype)};
  if (const auto* packed = problem.as<PackedProblem>()) {
    coding = packed->format;
    form = {static_cast<int>(coding->bits), static_cast<int>(coding->group),
            static_cast<int>(byte_size(coding->scale)), static_cast<int>(coding->zero_bytes())};
  }
  depth = b.shape[0].value(), parts = is_gated(problem) ? 2 : 1, columns = b.shape[1].value() / parts;
  offset_ = b.offset.value(), strides_ = evaluate(b.strides);
}

void Weights::pack_chunk(const Tensor& constant, int64_t tile, int64_t chunk, const std::vector<int>& places,
                         std::byte* to) const {
  constexpr int most_factors = tile_columns * 4;
  std::array<float, most_factors> scales = {}, zeros = {};
  std::memset(to, 0, form.chunk_bytes());
  auto* const words = reinterpret_cast<uint32_t*>(to);
  const int64_t in_part = tile_columns / parts;
  for (int64_t own = 0; own < tile_columns; ++own) {
    if (tile * in_part + own % in_part >= columns) continue;
    const int64_t column = own / in_part * columns + tile * in_part + own % in_part;
    for (int64_t group = 0, k = chunk * form.chunk(); group < form.groups() && k < depth;
         ++group, k += form.group) {
      const int* const place = &places[own * form.chunk() + group * form.group];
      const auto put_all = [&](const auto& value_at) {
        for (int64_t i = 0, count = std::min<int64_t>(form.group, depth - k); i < count; ++i)
          words[place[i] / 32] |= uint32_t{value_at(i)} << place[i] % 32;
      };
      const int64_t first = offset_ + k * strides_[0] + column * strides_[1];
      if (coding) {
        const WeightGroup codes(*coding, constant, column * coding->groups_in(depth) + k / form.group);
        put_all([&](int64_t i) { return codes.code(i); });
        const int64_t factor = (own % 8 * form.groups() + group) * 2 + own / 8;
        scales.at(factor) = codes.scale(), zeros.at(factor) = codes.zero();
      } else if (form.bits == 16) {
        put_all([&](int64_t i) { return constant.data<uint16_t>()[first + i * strides_[0]]; });
      } else {
        put_all([&](int64_t i) { return constant.data<uint32_t>()[first + i * strides_[0]]; });
      }
    }
  }
  const int64_t factors = tile_columns * form.groups();
  if (coding) convert(DType::F32, scales.data(), coding->scale, to + form.scales_start(), factors);
  if (coding && !coding->symmetric)
    convert(DType::F32, zeros.data(), coding->zero, to + form.zeros_start(), factors);
}

Packing Weights::packing() const {
  return {.key = format("streamed {} {}",
                        to_string(Ints{depth, columns, parts, offset_, strides_[0], strides_[1]}),
                        coding ? to_string(*coding) : "floats"),
          .bytes = tiles() * chunks() * form.chunk_bytes(),
          .pack = [*this](const Tensor& constant, void* packed) {
            const std::vector<int> places = places_in_chunk(form);
            parallel_for(tiles() * chunks(), 64, [&](int64_t begin, int64_t end) {
              for (int64_t i = begin; i < end; ++i)
                pack_chunk(constant, i / chunks(), i % chunks(), places,
                           static_cast<std::byte*>(packed) + i * form.chunk_bytes());
            });
          }};
}

}  // namespace ferrule::cuda::streamed
