#include <cmath>

#include "devices/cpu/weights.hpp"

namespace legato::cpu {
namespace {

/// Rows and columns that are smaller than this, beside the others or outright, count as dead.
constexpr float kSmallest = 0x1p-40F;
constexpr float kLargest = 0x1p40F;

float nearest_power_of_two(double value) { return static_cast<float>(std::exp2(std::round(std::log2(value)))); }

struct Matrix {
  Index rows, columns;
  std::vector<float> elements = std::vector<float>(rows * columns);

  float* operator[](Index row) { return elements.data() + row * columns; }
  /// The root mean square of each column, over some rows.
  std::vector<double> column_sizes(Range among) {
    std::vector<double> sizes(columns);
    for (Index k = among.begin; k < among.end; ++k) {
      const float* row = (*this)[k];
      for (Index n = 0; n < columns; ++n) sizes[n] += double{row[n]} * row[n];
    }
    for (double& size : sizes) size = std::sqrt(size / static_cast<double>(among.size()));
    return sizes;
  }
};

/// Brings the rows to one size and returns what A must take instead, or nothing if the matrix is unfit. The signs vary
/// so that the terms a0 a1 cancel as they are summed, even after a ReLU.
std::vector<float> even_out_rows(Matrix& b) {
  constexpr float kNearZero = 1.0F / 256;
  constexpr Index kOneIn = 16, kOneInLine = 2;  // May be near zero, of all weights and of a row or column.
  std::vector<float> inverses;
  Index live_columns = 0;
  for (const double size : b.column_sizes({0, b.rows})) {
    if (!(size < kLargest)) return {};
    live_columns += size > kSmallest ? 1 : 0;
    inverses.push_back(size > kSmallest ? static_cast<float>(1 / size) : 0);
  }
  std::vector<float> factors(b.rows);
  // A term that is large, but has next to no weight in some column, would leave its rounding error there.
  Index live_rows = 0;
  Extents weighty_in_column(b.columns);
  const auto is_sparse = [](Index weighty, Index among, Index one_in) { return (among - weighty) * one_in > among; };
  for (Index k = 0; k < b.rows; ++k) {
    float* row = b[k];
    if (std::all_of(row, row + b.columns, [](float weight) { return weight == 0; })) continue;
    const auto square = [](float weight, float inverse) { return weight * inverse * weight * inverse; };
    const float size =
        std::sqrt(std::transform_reduce(row, row + b.columns, inverses.begin(), 0.0F, std::plus(), square) /
                  static_cast<float>(std::max<Index>(live_columns, 1)));
    if (size > kSmallest) {
      ++live_rows;
      Index weighty = 0;
      for (Index n = 0; n < b.columns; ++n) {
        const Index counts = std::abs(row[n] * inverses[n]) > kNearZero * size ? 1 : 0;
        weighty += counts;
        weighty_in_column[n] += counts;
      }
      if (is_sparse(weighty, live_columns, kOneInLine)) return {};
    }
    const bool is_negated = static_cast<std::uint32_t>(k * k * 0x9E3779B9) >> 31 != 0;
    factors[k] = nearest_power_of_two(std::max(size, kSmallest)) * (is_negated ? -1.0F : 1.0F);
    for (Index n = 0; n < b.columns; ++n) row[n] /= factors[k];
  }
  for (Index n = 0; n < b.columns; ++n)
    if (inverses[n] > 0 && is_sparse(weighty_in_column[n], live_rows, kOneInLine)) return {};
  const Index weighty = std::reduce(weighty_in_column.begin(), weighty_in_column.end());
  return is_sparse(weighty, live_rows * live_columns, kOneIn) ? std::vector<float>() : factors;
}

void pack_panel(Matrix& b, Range rows, Range columns, std::span<const double> sizes, Index third, Index width,
                float* panel) {
  std::vector<float> inverses(columns.size());
  for (Index n = 0; n < columns.size(); ++n) {
    const double size = sizes[columns.begin + n];
    if (size < std::numeric_limits<float>::min()) continue;
    panel[width + n] = nearest_power_of_two(size);
    inverses[n] = 1 / panel[width + n];
  }
  float* const body = panel + 2 * width;
  for (Index k = 0; k < rows.size(); ++k) {
    const float* row = b[rows.begin + k] + columns.begin;
    std::transform(row, row + columns.size(), inverses.begin(), body + (k % third * 3 + k / third) * width,
                   std::multiplies());
  }
  std::vector<double> crossed(width);
  for (const float* first = body; first < body + 3 * third * width; first += 3 * width)
    for (Index n = 0; n < width; ++n) crossed[n] += double{first[n]} * first[width + n];
  std::ranges::transform(crossed, panel, [](double sum) { return static_cast<float>(sum); });
}

}  // namespace

const float* WeightStore::pack_crossed(const Tensor& tensor, const View& matrices) {
  Matrix b{matrices.extents[1] * matrices.extents[2], matrices.extents[3]};
  const CrossedParams::Layout layout(b.rows, round_up(b.columns, lanes_));
  AlignedBytes packed = room_for(matrices.extents[0] * packed_size(b.rows, b.columns, true));
  auto* chunk = reinterpret_cast<float*>(packed.data());
  for (Index matrix = 0; matrix < matrices.extents[0]; ++matrix) {
    const View one = matrices.sliced(0, matrix, 1);
    copy_elements(DType::f32, one.extents, tensor.data() + one.offset * Index{sizeof(float)}, one.strides,
                  reinterpret_cast<std::byte*>(b[0]), dense_strides(one.extents));
    const std::vector<float> factors = even_out_rows(b);
    if (factors.empty()) return nullptr;
    for (Index number = 0; number < layout.chunks; ++number, chunk += layout.chunk_size) {
      const Range rows{number * 3 * layout.third, std::min(b.rows, (number + 1) * 3 * layout.third)};
      for (Index k = 0; k < rows.size(); ++k)
        chunk[k / layout.third * layout.pitch + k % layout.third] = factors[rows.begin + k];
      const std::vector<double> sizes = b.column_sizes(rows);
      for (Index column = 0; column < b.columns; column += panel_width_) {
        const Range columns{column, std::min(b.columns, column + panel_width_)};
        pack_panel(b, rows, columns, sizes, layout.third, round_up(columns.size(), lanes_),
                   chunk + 3 * layout.pitch + column * layout.panel_rows);
      }
    }
  }
  return keep(std::move(packed));
}

}  // namespace legato::cpu
