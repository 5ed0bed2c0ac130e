// What a step tells its kernel. All of it is plain data, and strides count elements.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <span>
#include <utility>

#include "plan/step_data.hpp"

namespace legato::cpu {

enum class KernelId : std::uint8_t {
  copy,
  ring_copy,
  turn,
  gather,
  pointwise,
  product,
  crossed,
  dots,
  pack,
  integers,
  fixed,
  winograd_in,
  winograd_out,
  depthwise,
  recurrent,
  fourier,
  reduce,
  softmax,
  normalize
};

/// Part of a state that a later step reads: `rows` runs of bytes, which wrap round at `size` if it is a ring.
struct Fetch {
  Address base, turn;
  Index first, rows, stride, run, size, element_size;
};

/// How far a run has got with its fetches. Products make them in passing, since those wait for arithmetic and not for
/// memory.
struct FetchCursor {
  Table<Fetch> all;
  std::uint32_t fetch = 0;
  Index row = 0, column = 0;
};

struct Range {
  Index begin, end;

  /// One of some even parts of `count`.
  static Range part_of(Index count, Index part, Index parts) {
    return {count * part / parts, count * (part + 1) / parts};
  }
  Index size() const { return end - begin; }
  auto fields() { return std::tie(begin, end); }
};

/// The memory of one run, as one thread sees it.
struct Memory {
  std::byte* const* regions;
  const std::byte* tables;
  FetchCursor* fetches = nullptr;  ///< Null if the states are likely to be in the cache.
  float* temporary = nullptr;      ///< The thread's own, for the length of a step.
  /// The thread's share of a step. Shares never split a sum.
  int part = 0, parts = 1;

  Range share(Index count) const { return parts == 1 ? Range{0, count} : Range::part_of(count, part, parts); }

  template <class T = float>
  T* at(Address address) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): constants are offsets from a base of zero
    return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(regions[address.region]) + address.offset);
  }
  template <class T>
  std::span<const T> operator[](Table<T> table) const {
    return {reinterpret_cast<const T*>(tables + table.offset), table.size};
  }
};

// Parameters go into compiled files as they are, so they have no padding, and any bytes are values.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
using Flag = Index;

/// No loop has a count of 1, so the limit on a tensor's size also bounds their number.
constexpr std::size_t kMaxLoops = 40;

/// Strides are for (from, to). Elements go in order of the loops, so a block may shift to lower addresses.
struct CopyParams {
  static constexpr KernelId id = KernelId::copy;
  Address from, to;
  Index element_size;
  Table<Loop<2>> outer;
  Loop<2> rows, columns;
};

/// A copy from or to a ring (see `StateLayout`), whose address is that of the ring's start.
struct RingCopyParams {
  static constexpr KernelId id = KernelId::ring_copy;
  CopyParams copy;
  Index side;  ///< 0 if the ring is the source, and 1 if it is the target.
  Address turn;
  Index start, size;  ///< The first element's place in a ring that has not turned, and the ring's.
  /// The loop that may pass the ring's end, counting outer ones, rows and columns. Its passes themselves do not. -1 for
  /// none.
  Index along;
};

struct TurnParams {
  static constexpr KernelId id = KernelId::turn;
  Address turn;
  Index by, size;
};

/// Copies runs of `run` elements. Strides are for (data, indices, to).
struct GatherParams {
  static constexpr KernelId id = KernelId::gather;
  Address data, indices, to;
  Index element_size, index_size;
  Table<Loop<3>> outer;
  Loop<3> inner;
  Index run, length, stride;
};

/// Throws.
[[noreturn]] void index_out_of_range(Index index, Index length);
[[noreturn]] void length_out_of_range(Index length, Index steps);

// clang-format off
enum class Opcode : std::uint8_t {
  copy, neg, abs, sign, floor, ceil, round, sqrt, exp, expm1, log, tanh, sigmoid, erf, erfc, softplus, sin, cos,
  from_i32, to_i32, silu, gelu, to_half,
  add, sub, mul, div, pow, min, max, leaky, elu, equal, less, less_equal, equal_i32, add_i32, mul_i32, min_i32, max_i32,
  scale,  // A product that is rounded before anything is added to it.
  select, mul_add, mul_sub, clamp,
  quantize,  // Of steps, a zero point and the lowest level.
  load,  // Only while a chain is being encoded.
};
// clang-format on

/// A chain of pointwise operations, run a block at a time so that only its ends touch memory.
/// Each operand and temporary has a slot. Booleans are 0.0 and 1.0 while in a slot.
struct PointwiseParams {
  static constexpr KernelId id = KernelId::pointwise;
  static constexpr std::size_t kMaxSlots = 128;

  enum Access : Index {
    direct,    ///< Its blocks are dense where they are.
    staged,    ///< Copied between its place and a dense block.
    repeated,  ///< Staged, and the same for all rows.
    periodic,  ///< Likewise, with rows whose length is a power of two, so that a vector or one row serves for all.
    scalar,    ///< One value for a whole block.
               // Staged, from or to another element type.
    boolean,
    f16,
    u8,
    i8,
    u16,
    i16,
  };
  struct Operand {
    Address address;
    Index row_stride, column_stride;
    Access access;
  };
  struct Instruction {
    Opcode opcode;
    std::uint8_t result;
    std::array<std::uint8_t, 3> operands;
  };

  Table<Operand> operands;  ///< The first slots: loads, then stores.
  std::uint32_t loads, slots;
  Table<Instruction> code;
  Table<Index> outer_counts, outer_strides;  ///< The latter in bytes, by operand and then by loop.
  Index rows, columns, block_rows, block_columns;

  Index slot_stride;
};

/// What becomes of a sum: clamp(leaky(sum + bias + addend, slope), low, high). The addresses may be null, and need
/// slack.
struct Epilogue {
  Address bias, addend, slope;
  float low, high;
};

/// Matrix products, convolutions and pooling: each row of C combines the parts of A that the taps
/// name with the matching rows of B.
struct ProductParams {
  static constexpr KernelId id = KernelId::product;
  enum Mode : Index {
    dot,        ///< Each element of A scales a row of B.
    depthwise,  ///< A has the same columns as B and C, and needs slack.
    maximum,    ///< Likewise, without B.
    ring,       ///< Like `depthwise`, where A is a ring.
  };
  struct Tap {
    Index a_offset, b_row, depth;
  };

  Mode mode;
  Address a, b, c;
  Table<Loop<5>> batches;  ///< Strides for (a, c, addend, b, bias and slope).
  Table<Loop<3>> rows;     ///< Strides for (a, c, addend). There is at least one.
  Table<Tap> taps;
  Index columns, depth_stride;
  Index depth;  ///< Of all taps.
  /// B is packed in panels of this many rows; or, if it is 0, is plain with `b_stride` and needs slack.
  Index packed_rows, b_stride;
  /// A packed B holds f16, and so takes half the floats. From so many rows on, a panel is widened into the temporary
  /// once, and not by each tile.
  Flag is_narrow;
  Index widening_rows;
  Epilogue epilogue;
  static constexpr Index kMostBlockRows = 256;
  Index block_rows;  ///< The most that share one pass over B.
  /// A is likely to hold many zeros and B is finite, so few rows do best to skip those parts of B.
  Flag skips_zeros;
  static constexpr Index kDeepestSparse = 4096;
  /// Where A is a ring: its start, its turn and its size.
  Address ring_start, turn;
  Index ring_size;
  std::uint32_t first_fetch, end_fetch;  ///< Those that are due next.
};

/// A `dot` product for processors whose adders sit beside their multiply-add units. By Winograd's identity
/// a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1, whose last terms are summed once for a row or a column, three
/// terms take two operations of each kind. That is accurate only if both operands are about 1, so both are scaled by
/// powers of two.
struct CrossedParams : ProductParams {
  static constexpr KernelId id = KernelId::crossed;

  /// The depth goes in chunks, each with scales of its own, and a chunk in thirds: the first two are crossed. A chunk
  /// of B is the factors for A's elements, as [3, pitch], and then the panels. A panel is its columns' sums of b0 b1,
  /// their scales, and its rows as [third, 3]. Only those can be narrow.
  struct Layout {
    static constexpr Index kDeepest = 384;
    Index chunks, third, pitch, panel_rows, chunk_size;

    constexpr Layout(Index depth, Index padded_columns, bool is_narrow = false)
        : chunks((depth + kDeepest - 1) / kDeepest),
          third((depth + 3 * chunks - 1) / (3 * chunks)),
          pitch((third + 15) / 16 * 16),
          panel_rows(2 + (is_narrow ? (3 * third + 1) / 2 : 3 * third)),
          chunk_size(3 * pitch + panel_rows * padded_columns) {}
    /// The distance between A's scaled rows, which is odd in cache lines.
    constexpr Index row_size() const { return 3 * pitch | 16; }
  };

  /// For a widened panel, a gathered row of A, and a block of scaled ones.
  constexpr Index temporary_floats(Index all_rows, Index panel_width) const {
    const Layout layout(packed_rows, 0, is_narrow != 0);
    return (is_narrow ? 2 * layout.panel_rows * panel_width : 0) +
           (std::min(block_rows, all_rows) + 2) * layout.row_size();
  }
};

/// How a product with packed weights multiplies.
enum class Arithmetic : Index {
  plain,
  crossed,
  // `DotsParams`
  int16,
  int8,
  bf16,
  // `IntegerParams`, with four weights to a word or with two.
  bytes,
  pairs
};

/// A `dot` product of narrow numbers, two or four terms to a 32-bit word. Each row of A is narrowed as it comes, with a
/// scale of its own for each chunk of the depth, so nothing is calibrated and nothing saturates.
struct DotsParams : ProductParams {
  static constexpr KernelId id = KernelId::dots;
  /// The L2 norms of int16 rows and columns. By the Cauchy-Schwarz inequality no sum can pass 2^31, even after
  /// rounding.
  static constexpr float kRowNorm = 32700, kColumnNorm = 65500;

  /// A chunk of B is the factors for A's elements, which bring the rows of B nearer to one size, and then its panels.
  /// A panel is its columns' scales, their sums as int32, and a
  /// row for each word.
  struct Layout {
    static constexpr Index kMostWords = 384;
    Index group;  ///< The terms in a word.
    Index chunks, words, factors, panel_rows, chunk_size;

    constexpr Layout(Index depth, Index padded_columns, Arithmetic arithmetic)
        : group(arithmetic == Arithmetic::int8 ? 4 : 2),
          chunks((depth + group * kMostWords - 1) / (group * kMostWords)),
          words((depth + group * chunks - 1) / (group * chunks)),
          factors((words * group + 47) / 16 * 16),
          panel_rows(2 + words),
          chunk_size(factors + panel_rows * padded_columns) {}

    /// The distance between A's narrowed rows, which has room for a vector more and is odd in cache lines.
    constexpr Index row_size() const { return (words + 31) / 16 * 16 | 16; }
  };

  Arithmetic arithmetic;

  constexpr Index temporary_floats(Index all_rows) const {
    return std::min(block_rows, all_rows) * Layout(packed_rows, 0, arithmetic).row_size();
  }
};

/// Makes a B of int16 for `DotsParams` from one that is computed during the run, and has slack.
struct PackParams {
  static constexpr KernelId id = KernelId::pack;
  Address from, to;
  Table<Loop<2>> matrices;  ///< Strides for (from, to).
  Index rows, columns, stride;
};

/// What becomes of whole sums: each stage is that of the one before, and then some more.
struct Rescale {
  enum Result : Index {
    sums,
    reals,   ///< clamp(sum * scale + offset, low, high)
    levels,  ///< Those rounded, plus the zero point, as u8. The limits keep them in range.
    levels_as_reals
  };
  Result result;
  Address scale, offset;  ///< By column, with slack. The second may be null.
  float low, high, zero;
  float own, other,
      shift;  ///< With an addend, a level then becomes the one nearest to own * it + other * addend + shift.

  constexpr Index element_size() const { return result == levels ? 1 : 4; }
};

/// A `dot` product of u8 levels, which need slack, with whole weights. A panel of those is a row for each word. The
/// epilogue's bias is int32 and its addend u8, and the strides of A, C and the addend count bytes.
struct IntegerParams : ProductParams {
  static constexpr KernelId id = KernelId::integers;
  Arithmetic arithmetic;
  Rescale rescale;

  static constexpr Index words(Index depth, Arithmetic arithmetic) {
    return arithmetic == Arithmetic::bytes ? (depth + 3) / 4 : (depth + 1) / 2;
  }
  /// The distance between gathered rows of A, which has room for a vector more and is odd in cache lines.
  static constexpr Index row_size(Index depth, Arithmetic arithmetic) {
    return (words(depth, arithmetic) + 31) / 16 * 16 | 16;
  }
  constexpr Index temporary_floats(Index all_rows) const {
    return std::min(block_rows, all_rows) * row_size(packed_rows, arithmetic);
  }
};

/// A layer of a fixed-point program. Its operands are the result and then the operator's inputs.
struct FixedParams {
  static constexpr KernelId id = KernelId::fixed;
  static constexpr std::size_t kOperands = 7;
  enum Kind : Index { from_reals, products, pairs, dots, dots_of_bytes, table, smallest, largest };
  Kind kind;
  std::array<Address, kOperands> operands;
  Table<Loop<kOperands>> outer;
  Loop<kOperands> columns;
  Index length;  ///< Of the contiguous lines that make one result, or of the table.
  std::int32_t low, high;
  double scale;
  std::atomic<Index>* saturations;
};

/// Whether this processor's AVX-512 has the instruction for dot products of that type.
bool has_dots_of(Arithmetic arithmetic);
[[noreturn]] void lacks_dots();

/// One axis of a convolution in Winograd's form. A tile takes `points` inputs to `step` outputs, all `dilation` apart;
/// tiles are numbered with that phase innermost. With one point, the axis is not transformed.
struct WinogradAxis {
  Index points, step, dilation;
  Index tiles;
  Index length, before;  ///< Of the data.
  Index stride, addend_stride;

  Index start_of(Index tile) const {
    return (dilation == 1 ? tile * step : tile / dilation * step * dilation + tile % dilation) - before;
  }
};

/// The interpolation points besides zero and infinity, each of which is taken with both signs.
template <int kPoints>
constexpr std::array<double, kPoints / 2 - 1> winograd_points() {
  if constexpr (kPoints == 4) return {1};
  else if constexpr (kPoints == 6) return {std::numbers::sqrt2 / 2, std::numbers::sqrt2};
  else return {0.5, 1, 2};
}

struct WinogradParams {
  Address data;            ///< Its channels are contiguous.
  Address tiles;           ///< Dense [batches, tiles, tiles, points, points, pitch].
  Table<Loop<3>> batches;  ///< Strides for (data, tiles, addend).
  std::array<WinogradAxis, 2> axes;
  Index channels, pitch;
};

/// The data needs slack.
struct WinogradInParams : WinogradParams {
  static constexpr KernelId id = KernelId::winograd_in;
};

struct WinogradOutParams : WinogradParams {
  static constexpr KernelId id = KernelId::winograd_out;
  Epilogue epilogue;
};

/// A depthwise convolution or max pooling over rows and columns. A strip of outputs side by side shares its loads, and
/// the input needs no border.
struct DepthwiseParams {
  static constexpr KernelId id = KernelId::depthwise;
  static constexpr std::array<Index, 3> kStrips{8, 7, 5};
  static constexpr std::array<Index, 4> kSegments{7, 5, 3, 2};
  static constexpr Index kRowsAtOnce = 4;
  struct Axis {
    Index size, step, dilation, before;  ///< Columns have a step of 1 or 2, and no dilation.
    Index length, count;                 ///< Of the input and the output.
    Index x_stride, y_stride, addend_stride;
  };

  Address x, y;           ///< Channels are contiguous, and x needs slack.
  Address weights;        ///< Packed like B. Null for the maximum.
  Table<Loop<5>> strips;  ///< Strides for (x, y, addend) between batches, and for the numbers of the row and column.
  Axis down, across;
  Index channels;
  Index strip, segment;  ///< Positions in the lists. A row of taps is a whole number of segments.
  Epilogue epilogue;
  /// Its result is `sums`, or `levels` with no offset. Then y is of u8, and the channels are whole vectors.
  Rescale rescale;
};

/// The steps of a recurrent layer. Strides are for (batch, direction).
struct RecurrentParams {
  static constexpr KernelId id = KernelId::recurrent;
  enum Cell : Index { rnn, gru_reset_before, gru_reset_after, lstm };
  struct Initial {
    Address address;
    Index batch_stride, direction_stride;
  };

  struct Activations {
    Flag hard_gates;  ///< clamp(alpha * x + beta, 0, 1) instead of a sigmoid.
    float alpha, beta;
    Flag relu_candidate, relu_output;  ///< Instead of tanh.
  };

  Cell cell;
  Activations activations;
  Index batch, steps, directions, size;
  /// The units of a layer of its own. A direction that fits in a vector may be several such layers side by side.
  Index depth;
  std::uint64_t reverse;  ///< A bit for each direction.
  Address x;              ///< Dense [batch, steps, directions, gates * size], with slack.
  /// [directions, vectors of size, depth + 1, gates, lanes]. The last row is a GRU candidate's bias.
  Address weights;
  Flag is_narrow;  ///< The other rows hold f16. Only for a layer of more than one vector.
  Initial hidden, memory;
  Address y;      ///< Dense [batch, steps, directions, size].
  Address carry;  ///< Dense [batch, directions, size]: an LSTM's memory, or a GRU's state after reset.
  /// Null, or each sequence's own number of steps as int32; its last hidden state then goes to `last`.
  Address lengths, last;

  /// The floats that the weights of one vector of units take.
  static constexpr Index block_size(Index depth, Index gates, Index lanes, bool is_narrow) {
    return (is_narrow ? depth * lanes / 2 + lanes : (depth + 1) * lanes) * gates;
  }
  bool is_reversed(Index direction) const { return (reverse >> direction & 1) != 0; }
};

/// Fourier transforms whose length is a power of two, from planes of real and imaginary parts to the same.
struct FourierParams {
  static constexpr KernelId id = KernelId::fourier;
  static constexpr Index kShortest = 32;
  Address real, imaginary;  ///< The latter may be null.
  Address to;               ///< Dense [..., 2, length].
  Table<Loop<2>> frames;    ///< Strides for (from, to).
  Index length;
  Address twiddles;  ///< [2, length / 2]
  /// Those for half the length, if the input is real and only the bins up to the middle are wanted. Else null.
  Address half_twiddles;
};

/// Combines `length` elements that are `stride` apart, for each of `columns` adjacent results.
/// One of those two is 1. Strides are for (from, to).
struct ReduceParams {
  static constexpr KernelId id = KernelId::reduce;
  enum Kind : Index { sum, min, max };
  Kind kind;
  Address from, to;
  Table<Loop<2>> outer;
  Loop<2> rows;
  Index length, stride, columns;
};

/// Contiguous lines of `length`. Strides are for (from, to).
struct LineParams {
  Address from, to;
  Table<Loop<2>> outer;
  Loop<2> rows;
  Index length;
};

struct SoftmaxParams {
  static constexpr KernelId id = KernelId::softmax;
  LineParams lines;
  Flag log;
  /// If not 0, each of the rows is so many lines side by side, whose elements are `stride` apart.
  Index columns;
  std::array<Index, 2> stride;
};

struct NormalizeParams {
  static constexpr KernelId id = KernelId::normalize;
  LineParams lines;
  float epsilon;
  std::int32_t centered;
};

#pragma GCC diagnostic pop

using Kernel = void (*)(const std::byte* params, const Memory& memory);

/// The kernels for one instruction set.
struct Kernels {
  Index lanes;
  Index panel_width;  ///< Columns in a panel of packed weights. The last is only as wide as whole vectors need.
  std::array<Kernel, static_cast<std::size_t>(KernelId::normalize) + 1> run;
  /// Keeps the multiply-add units busy for a moment, and returns how many they did.
  Index (*exercise)();
};

}  // namespace legato::cpu
