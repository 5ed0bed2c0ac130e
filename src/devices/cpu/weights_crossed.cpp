#include <cmath>
#include <cstring>

#include "devices/cpu/weights.hpp"

namespace legato::cpu {
namespace {

/// Rows and columns that are smaller than this, beside the others or outright, count as dead.
constexpr float kSmallest = 0x1p-40F;
constexpr float kLargestLive = 0x1p40F;

LEGATO_VECTORISED bool are_all_finite(std::span<const float> weights) {
  int others = 0;
  for (const float weight : weights) others |= std::abs(weight) < INFINITY ? 0 : 1;
  return others == 0;
}

/// By the logarithm. `value` is normal.
float nearest_power_of_two(float value) {
  constexpr std::uint32_t kRootOfTwo = 0x3504F3, kFraction = 0x7FFFFF;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + (kFraction - kRootOfTwo)) & ~kFraction);
}

struct Matrix {
  const float* elements;
  Index rows, columns;

  const float* operator[](Index row) const { return elements + row * columns; }
};

/// The root mean square of each column, over some rows that are each taken so many times.
LEGATO_VECTORISED std::vector<float> column_sizes(const Matrix& b, Range among, const float* times) {
  std::vector<float> sizes(b.columns);
  for (Index k = among.begin; k < among.end; ++k) {
    const float* __restrict row = b[k];
    const float factor = times ? times[k] : 1;
    for (Index n = 0; n < b.columns; ++n) sizes[n] += (row[n] * factor) * (row[n] * factor);
  }
  for (Index n = 0; n < b.columns; ++n) {
    double sum = sizes[n];
    if (sum < 0x1p-80) {  // Its squares may have been lost.
      sum = 0;
      for (Index k = among.begin; k < among.end; ++k) sum += std::pow(double{b[k][n]} * (times ? times[k] : 1), 2);
    }
    const double size = std::sqrt(sum / static_cast<double>(among.size()));
    sizes[n] = size < std::numeric_limits<float>::min() ? 0 : static_cast<float>(size);
  }
  return sizes;
}

[[gnu::always_inline]] inline float sum_of_squares(const float* row, const float* inverses, Index count) {
  std::array<float, 32> sums{};
  Index n = 0;
  for (; n + std::ssize(sums) <= count; n += std::ssize(sums))
    for (Index i = 0; i < std::ssize(sums); ++i)
      sums[i] += (row[n + i] * inverses[n + i]) * (row[n + i] * inverses[n + i]);
  for (; n < count; ++n) sums[0] += (row[n] * inverses[n]) * (row[n] * inverses[n]);
  return std::reduce(sums.begin(), sums.end());
}

LEGATO_VECTORISED std::vector<float> sizes_of_rows(const Matrix& b) {
  std::vector<float> inverses = column_sizes(b, {0, b.rows}, nullptr);
  for (float& size : inverses) size = size > 0 ? 1 / size : 0;
  std::vector<float> sizes(b.rows);
  for (Index k = 0; k < b.rows; ++k)
    sizes[k] = std::sqrt(sum_of_squares(b[k], inverses.data(), b.columns) / static_cast<float>(b.columns));
  return sizes;
}

/// The factors that bring the rows to one size, by which A is multiplied and B divided, or nothing if the matrix is
/// unfit. The signs vary so that the terms a0 a1 cancel as they are summed, even after a ReLU.
LEGATO_VECTORISED std::vector<float> row_factors(const Matrix& b) {
  constexpr float kNearZero = 1.0F / 256;
  constexpr Index kOneIn = 16, kOneInLine = 2;  // May be near zero, of all weights and of a row or column.
  std::vector<float> inverses = column_sizes(b, {0, b.rows}, nullptr);
  Index live_columns = 0;
  for (float& size : inverses) {
    if (!(size < kLargestLive)) return {};
    live_columns += size > kSmallest ? 1 : 0;
    size = size > kSmallest ? 1 / size : 0;
  }
  std::vector<float> factors(b.rows);
  // A term that is large, but has next to no weight in some column, would leave its rounding error there.
  Index live_rows = 0;
  std::vector<int> weighty_in_column(b.columns);
  const auto is_sparse = [](Index weighty, Index among, Index one_in) { return (among - weighty) * one_in > among; };
  for (Index k = 0; k < b.rows; ++k) {
    const float* row = b[k];
    if (std::all_of(row, row + b.columns, [](float weight) { return weight == 0; })) continue;
    const float size = std::sqrt(sum_of_squares(row, inverses.data(), b.columns) /
                                 static_cast<float>(std::max<Index>(live_columns, 1)));
    if (size > kSmallest) {
      ++live_rows;
      int weighty = 0;
      for (Index n = 0; n < b.columns; ++n) {
        const int counts = std::abs(row[n] * inverses[n]) > kNearZero * size ? 1 : 0;
        weighty += counts;
        weighty_in_column[n] += counts;
      }
      if (is_sparse(weighty, live_columns, kOneInLine)) return {};
    }
    const bool is_negated = static_cast<std::uint32_t>(k * k * 0x9E3779B9) >> 31 != 0;
    factors[k] = nearest_power_of_two(std::max(size, kSmallest)) * (is_negated ? -1.0F : 1.0F);
  }
  for (Index n = 0; n < b.columns; ++n)
    if (inverses[n] > 0 && is_sparse(weighty_in_column[n], live_rows, kOneInLine)) return {};
  const Index weighty = std::reduce(weighty_in_column.begin(), weighty_in_column.end(), Index{0});
  return is_sparse(weighty, live_rows * live_columns, kOneIn) ? std::vector<float>() : factors;
}

/// `b` is one chunk, and `sizes` those of its columns once its rows have been taken so many `times`.
LEGATO_VECTORISED void pack_panel(const Matrix& b, const float* times, Range columns, const float* sizes, Index third,
                                  Index width, float* panel, float* body) {
  constexpr Index kWidest = 64;
  std::array<float, kWidest> inverses{};
  for (Index n = 0; n < columns.size(); ++n) {
    if (sizes[columns.begin + n] == 0) continue;
    panel[width + n] = nearest_power_of_two(sizes[columns.begin + n]);
    inverses.at(n) = 1 / panel[width + n];
  }
  std::array<double, kWidest> crossed{};
  for (Index k = 0; k < third; ++k, body += 3 * width) {
    for (Index j = 0, row = k; j < 3 && row < b.rows; ++j, row += third) {
      const float* __restrict from = b[row] + columns.begin;
      const float factor = times[row];
      for (Index n = 0; n < columns.size(); ++n) body[j * width + n] = from[n] * factor * inverses[n];
    }
    for (Index n = 0; n < width; ++n) crossed[n] += double{body[n]} * body[width + n];
  }
  std::transform(crossed.begin(), crossed.begin() + width, panel, [](double sum) { return static_cast<float>(sum); });
}

}  // namespace

std::vector<float> row_sizes(const Tensor& matrix) {
  return sizes_of_rows({matrix.as<float>().data(), matrix.shape()[0], matrix.shape()[1]});
}

bool are_finite(std::span<const float> weights) { return are_all_finite(weights); }

bool WeightStore::pack_chunks(const Tensor& matrix, const CrossedParams::Layout& layout, bool is_narrow,
                              float* chunk) const {
  const Matrix b{matrix.as<float>().data(), matrix.shape()[0], matrix.shape()[1]};
  const std::vector<float> factors = row_factors(b);
  if (factors.empty()) return false;
  std::vector<float> times = factors;
  for (float& factor : times) factor = factor == 0 ? 0 : 1 / factor;
  for (Index number = 0; number < layout.chunks; ++number, chunk += layout.chunk_size) {
    const Range rows{number * 3 * layout.third, std::min(b.rows, (number + 1) * 3 * layout.third)};
    for (Index k = 0; k < rows.size(); ++k)
      chunk[k / layout.third * layout.pitch + k % layout.third] = factors[rows.begin + k];
    const std::vector<float> sizes = column_sizes(b, rows, times.data());
    for (Index column = 0; column < b.columns; column += panel_width_) {
      const Range columns{column, std::min(b.columns, column + panel_width_)};
      const Index width = round_up(columns.size(), lanes_);
      float* const panel = chunk + 3 * layout.pitch + column * layout.panel_rows;
      std::optional<Tensor> wide;
      if (is_narrow) wide.emplace(DType::f32, Extents{3 * layout.third * width});
      pack_panel({b[rows.begin], rows.size(), b.columns}, &times[rows.begin], columns, sizes.data(), layout.third,
                 width, panel, wide ? wide->as<float>().data() : panel + 2 * width);
      if (!wide) continue;
      const std::optional<Tensor> halves = as_exact_halves(*wide);
      if (!halves) return false;
      std::memcpy(panel + 2 * width, halves->data(), halves->bytes());
    }
  }
  return true;
}

std::optional<Packing> WeightStore::pack_crossed(const Tensor& tensor, const View& matrices, bool is_narrow) {
  const Index rows = matrices.extents[1] * matrices.extents[2];
  const Index columns = matrices.extents[3];
  const CrossedParams::Layout layout(rows, round_up(columns, lanes_), is_narrow);
  const Index size = packed_size(rows, columns, Arithmetic::crossed, is_narrow);
  Tensor packed = room_for(matrices.extents[0] * size);
  for (Index number = 0; number < matrices.extents[0]; ++number) {
    if (pack_chunks(matrix_of(tensor, matrices, number), layout, is_narrow, &packed.as<float>()[number * size]))
      continue;
    give_back(packed);
    return {};
  }
  packed = keep(packed);
  return Packing{packed, {}, [=, this](Builder& builder) {
                   const Index count = matrices.extents[0] * layout.chunks;
                   const auto panels = [&](Index per_float) {
                     return Panels{3 * layout.pitch * per_float, count, layout.chunk_size * per_float,
                                   layout.panel_rows * per_float, columns};
                   };
                   const Index per_float = is_narrow ? 2 : 1;
                   Value* body = from_panels(builder, reinterpreted(packed, is_narrow ? DType::f16 : DType::f32),
                                             panels(per_float), {2 * per_float, 2 * per_float + 3 * layout.third});
                   body = builder.transpose(builder.reshape(body, {count, layout.third, 3, columns}), {0, 2, 1, 3});
                   Value* scales = builder.insert_axis(from_panels(builder, packed, panels(1), {1, 2}), 1);
                   Value* factors = box_of(
                       builder, packed, {0, 0, {count, 3, layout.third, 1}, {layout.chunk_size, layout.pitch, 1, 1}});
                   Value* padded = builder.reshape(builder.mul(builder.mul(body, scales), factors),
                                                   {matrices.extents[0], layout.chunks * 3 * layout.third, columns});
                   return builder.slice(padded, 1, 0, rows);
                 }};
}

}  // namespace legato::cpu
