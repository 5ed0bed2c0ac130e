#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace legato {

/// `to[r * to_stride + c] = from[c * from_stride + r]`, for 4-byte elements and at least 4 rows and columns. It goes in
/// blocks of 4 by 4, and the last of a row or column steps back to fit.
[[gnu::always_inline]] inline void transpose_words(const void* from, std::int64_t from_stride, void* to,
                                                   std::int64_t to_stride, std::int64_t rows, std::int64_t columns) {
  using Words = float __attribute__((vector_size(16)));
  for (std::int64_t next_row = 0; next_row < rows; next_row += 4) {
    const std::int64_t r = std::min(next_row, rows - 4);
    for (std::int64_t next_column = 0; next_column < columns; next_column += 4) {
      const std::int64_t c = std::min(next_column, columns - 4);
      Words lines[4];
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i)
        std::memcpy(&lines[i], static_cast<const char*>(from) + 4 * ((c + i) * from_stride + r), sizeof(Words));
      const Words even[]{__builtin_shufflevector(lines[0], lines[2], 0, 4, 1, 5),
                         __builtin_shufflevector(lines[0], lines[2], 2, 6, 3, 7)};
      const Words odd[]{__builtin_shufflevector(lines[1], lines[3], 0, 4, 1, 5),
                        __builtin_shufflevector(lines[1], lines[3], 2, 6, 3, 7)};
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Words row = i % 2 == 0 ? __builtin_shufflevector(even[i / 2], odd[i / 2], 0, 4, 1, 5)
                                     : __builtin_shufflevector(even[i / 2], odd[i / 2], 2, 6, 3, 7);
        std::memcpy(static_cast<char*>(to) + 4 * ((r + i) * to_stride + c), &row, sizeof row);
      }
    }
  }
}

}  // namespace legato
