#include <cmath>
#include <cstring>

#include "devices/cpu/weights.hpp"

namespace legato::cpu {
namespace {

constexpr Index kWidest = 64;

/// Some columns of one chunk of a dense matrix.
struct Part {
  const float* first;
  Index rows, columns, stride;
  const float* factors;  ///< What each row is divided by.

  float times(Index row) const { return factors[row] == 0 ? 0 : 1 / factors[row]; }
};

/// What one unit of each column stands for.
LEGATO_VECTORISED std::array<float, kWidest> steps_of(const Part& b, Arithmetic arithmetic) {
  std::array<double, kWidest> squares{};
  std::array<float, kWidest> steps{};
  for (Index k = 0; arithmetic != Arithmetic::bf16 && k < b.rows; ++k) {
    const float* __restrict row = b.first + k * b.stride;
    const float times = b.times(k);
    for (Index n = 0; n < b.columns; ++n) {
      const float weight = row[n] * times;
      squares[n] += double{weight} * weight;
      steps[n] = std::max(steps[n], std::abs(weight));
    }
  }
  for (Index n = 0; n < b.columns; ++n) {
    if (arithmetic == Arithmetic::bf16) steps[n] = 1;
    else if (arithmetic == Arithmetic::int8) steps[n] /= INT8_MAX;
    else steps[n] = std::max(steps[n] / INT16_MAX, static_cast<float>(std::sqrt(squares[n]) / DotsParams::kColumnNorm));
    if (steps[n] < std::numeric_limits<float>::min()) steps[n] = 0;
  }
  return steps;
}

LEGATO_VECTORISED void pack_panel(const Part& b, Arithmetic arithmetic, Index group, Index width,
                                  std::uint32_t* panel) {
  constexpr float kRounder = 0x1.8p23F;  // Added to a number, it leaves the nearest integer in the last bits.
  std::array<float, kWidest> inverses = steps_of(b, arithmetic);
  std::memcpy(panel, inverses.data(), width * sizeof(float));
  for (float& step : inverses) step = step == 0 ? 0 : 1 / step;
  const auto bits = static_cast<std::uint32_t>(32 / group);
  const bool is_real = arithmetic == Arithmetic::bf16;
  std::array<std::uint32_t, kWidest> sums{};
  for (Index k = 0; k < b.rows; ++k) {
    const float* __restrict row = b.first + k * b.stride;
    std::uint32_t* __restrict words = panel + (2 + k / group) * width;
    const float times = b.times(k);
    const auto shift = static_cast<std::uint32_t>(k % group) * bits;
    for (Index n = 0; n < b.columns; ++n) {
      const auto own = std::bit_cast<std::uint32_t>(row[n]);
      const std::uint32_t integer = std::bit_cast<std::uint32_t>(row[n] * times * inverses[n] + kRounder) -
                                    std::bit_cast<std::uint32_t>(kRounder);
      const std::uint32_t narrow = is_real ? (own + 0x7FFF + (own >> 16 & 1)) >> 16 : integer;
      sums[n] += narrow;
      words[n] |= (narrow & ((1U << bits) - 1)) << shift;
    }
  }
  std::copy_n(sums.begin(), width, panel + width);
}

LEGATO_VECTORISED void pack_words(const std::int16_t* matrix, Index rows, Index columns, Index stride, Index group,
                                  Index width, std::uint32_t* panel) {
  const auto bits = static_cast<std::uint32_t>(32 / group);
  for (Index k = 0; k < rows; ++k) {
    const std::int16_t* __restrict row = matrix + k * stride;
    std::uint32_t* __restrict words = panel + k / group * width;
    const auto shift = static_cast<std::uint32_t>(k % group) * bits;
    for (Index n = 0; n < columns; ++n) words[n] |= (static_cast<std::uint32_t>(row[n]) & ((1U << bits) - 1)) << shift;
  }
}

}  // namespace

Value* WeightStore::from_words(Builder& b, Value* words, Index group) {
  const double bits = 32.0 / static_cast<double>(group);
  Values terms;
  for (Index i = group - 1; i >= 0; --i)
    terms.push_back(b.binary(op::Binary::shift_right,
                             b.binary(op::Binary::shift_left, words, bits * static_cast<double>(i)), 32 - bits));
  return b.reshape(b.stack(terms, 2), {words->dim(0), words->dim(1) * group, words->dim(2)});
}

Packing WeightStore::pack_integers(const Tensor& tensor, const View& matrices, Arithmetic arithmetic) {
  const Index rows = matrices.extents[1] * matrices.extents[2];
  const Index columns = matrices.extents[3];
  const Index group = 4 / bytes_of_weight(arithmetic);
  const Index words = IntegerParams::words(rows, arithmetic);
  const Index size = packed_size(rows, columns, arithmetic, false);
  Tensor packed = room_for(matrices.extents[0] * size);
  for (Index number = 0; number < matrices.extents[0]; ++number) {
    const Tensor matrix = matrix_of(tensor, matrices, number).cast(DType::i16);
    for (Index column = 0; column < columns; column += panel_width_) {
      const Index own = std::min(panel_width_, columns - column);
      pack_words(&matrix.as<std::int16_t>()[column], rows, own, columns, group, round_up(own, lanes_),
                 reinterpret_cast<std::uint32_t*>(packed.data()) + number * size + column * words);
    }
  }
  packed = keep(packed);
  return {packed, {}, [=, this, dtype = tensor.dtype()](Builder& b) {
            Value* all = from_panels(b, reinterpreted(packed, DType::i32),
                                     {0, matrices.extents[0], size, words, columns}, {0, words});
            return b.slice(b.cast(from_words(b, all, group), dtype), 1, 0, rows);
          }};
}

Packing WeightStore::pack_dots(const Tensor& tensor, const View& matrices, Arithmetic arithmetic) {
  const Index rows = matrices.extents[1] * matrices.extents[2];
  const Index columns = matrices.extents[3];
  const DotsParams::Layout layout(rows, round_up(columns, lanes_), arithmetic);
  const Index terms = layout.words * layout.group;
  const Index count = matrices.extents[0] * layout.chunks;
  Tensor packed = room_for(count * layout.chunk_size);
  auto* chunk = reinterpret_cast<std::uint32_t*>(packed.data());
  for (Index number = 0; number < matrices.extents[0]; ++number) {
    const Tensor matrix = matrix_of(tensor, matrices, number);
    std::vector<float> factors = arithmetic == Arithmetic::bf16 ? std::vector<float>(rows, 1) : row_sizes(matrix);
    // Half of the way is best where nothing is known of A, and all of it where small inputs meet the large weights.
    for (float& factor : factors) factor = std::sqrt(factor);
    for (Index first = 0; first < rows; first += terms, chunk += layout.chunk_size) {
      std::memcpy(chunk, &factors[first], std::min(terms, rows - first) * sizeof(float));
      for (Index column = 0; column < columns; column += panel_width_) {
        const Part part{&matrix.as<float>()[first * columns + column], std::min(terms, rows - first),
                        std::min(panel_width_, columns - column), columns, &factors[first]};
        pack_panel(part, arithmetic, layout.group, round_up(part.columns, lanes_),
                   chunk + layout.factors + column * layout.panel_rows);
      }
    }
  }
  packed = keep(packed);
  return {packed, {}, [=, this](Builder& b) {
            const Panels panels{layout.factors, count, layout.chunk_size, layout.panel_rows, columns};
            Value* words = from_panels(b, reinterpreted(packed, DType::i32), panels, {2, layout.panel_rows});
            Value* whole = from_words(b, words, layout.group);
            Value* real = arithmetic == Arithmetic::bf16
                              ? b.make(op::BitCast(DType::f32), {b.binary(op::Binary::shift_left, whole, 16.0)})
                              : b.cast(whole, DType::f32);
            Value* scaled = b.mul(real, from_panels(b, packed, panels, {0, 1}));
            scaled = b.mul(scaled, box_of(b, packed, {0, 0, {count, terms, 1}, {layout.chunk_size, 1, 1}}));
            return b.slice(b.reshape(scaled, {matrices.extents[0], layout.chunks * terms, columns}), 1, 0, rows);
          }};
}

}  // namespace legato::cpu
