// What a step tells its kernel. It is plain data that goes with the launch. Strides count elements, in 32 bits.
#pragma once

#include "graph/ops/arithmetic.hpp"
#include "plan/plan.hpp"
#include "plan/step_data.hpp"

namespace legato::cuda {

enum class KernelId : std::uint8_t { chain, gather, lines, product, windows, recurrent, gemm, convolution };

constexpr int kThreads = 128;  ///< Of every block.
constexpr int kPack = 4;       ///< The elements that a thread takes at once, where shapes allow.
constexpr int kMaxLoops = PerAxis::kCapacity;

/// A count that numbers below 2^31 are divided by, with a multiplication.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(Index count)
      : count_(static_cast<int>(std::max<Index>(count, 1))),
        shift_(31 + static_cast<int>(std::bit_width<std::uint32_t>(count_ - 1))),
        factor_(static_cast<std::uint32_t>(((std::uint64_t{1} << shift_) + count_ - 1) / count_)) {}

  LEGATO_PORTABLE int count() const { return count_; }
  LEGATO_PORTABLE int quotient(int n) const {
    return static_cast<int>(std::uint64_t{static_cast<std::uint32_t>(n)} * factor_ >> shift_);
  }
  /// Leaves the quotient in `n`.
  LEGATO_PORTABLE int take_remainder(int& n) const {
    const int whole = n;
    n = quotient(whole);
    return whole - n * count_;
  }

 private:
  int count_ = 1, shift_ = 31;
  std::uint32_t factor_ = 1U << 31;
};

/// Nested loops over several operands, the innermost first.
template <int kOperands>
struct Walk {
  int rank = 0;
  std::array<Divisor, kMaxLoops> counts;
  std::array<std::array<int, kMaxLoops>, kOperands> strides{};

  LEGATO_PORTABLE int offset(int operand, int item) const {
    int sum = 0;
    for (int loop = 0; loop < rank; ++loop) sum += counts[loop].take_remainder(item) * strides[operand][loop];
    return sum;
  }
};

struct Operand {
  Address buffer;  ///< That of a constant is an address on the GPU.
  int first = 0;
  Divisor lane;  ///< The elements that each stream has of an input, an output or a state.
  DType dtype = DType::f32;
  std::uint8_t element_size = 0;

  LEGATO_PORTABLE bool is_given() const { return element_size > 0; }
};

/// The first thing that went wrong in a run. States are not written after it.
struct Failure {
  enum Kind : int { index, length, division };
  int step = -1;
  Kind kind = index;
  Index value = 0, limit = 0;
};

/// What differs between runs of one plan, so that a recorded graph serves them all. The regions' addresses follow it.
struct CallHeader {
  Failure failure;
  int has_host_failed = 0;
  int streams = 1;  ///< Those beyond read what the first one does, and write nothing.
};

/// What all of a run's kernels get.
struct Memory {
  std::byte* scratch;
  CallHeader* call;
  int first_state;  ///< As a region.
  int step;
};

struct Launch {
  int blocks;
  int shared_bytes = 0;

  static Launch thread_for_each(int items) { return {(items - 1) / kThreads + 1}; }
};

struct Instruction {
  enum Operation : std::uint8_t { load, unary, binary, select, cast, softmax, normalize };
  Operation operation = load;
  std::uint8_t kind = 0;  ///< The operator's own, or whether a softmax is logarithmic or a norm is centred.
  DType from = DType::f32, to = DType::f32;
  std::array<std::uint8_t, 3> operands{};
  float epsilon = 0;
};

/// A block takes a tile of packs through all instructions, and keeps each one's results in shared memory. If some work
/// along lines, a tile is one line.
struct ChainParams {
  static constexpr KernelId id = KernelId::chain;
  static constexpr int kMaxOperands = 16, kMaxInstructions = 24;
  static constexpr int kMaxSharedBytes = 47 << 10;  ///< With a reduction's own, what every GPU gives unasked.

  bool is_wide = false;  ///< Whether it computes in 64 bits, and not in f32.
  int width = 1, tile = kThreads, packs = 0;
  int loads = 0, stores = 0, length = 0;
  std::array<Instruction, kMaxInstructions> code;
  std::array<std::uint8_t, kMaxOperands> stored{};
  std::array<Operand, kMaxOperands> operands;  ///< The loads, then the stores.
  std::array<int, kMaxOperands> steps{};       ///< Within a pack.
  Walk<kMaxOperands> walk;

  Launch launch() const { return {(packs - 1) / tile + 1, length * tile * width * (is_wide ? 8 : 4)}; }
};

struct GatherParams {
  static constexpr KernelId id = KernelId::gather;
  Operand data, indices, to;
  Walk<3> walk;
  int items, length, stride;

  Launch launch() const { return Launch::thread_for_each(items); }
};

/// Works along lines that a chain cannot take.
struct LinesParams {
  static constexpr KernelId id = KernelId::lines;
  enum Operation : std::uint8_t { reduce, scan, first_best, last_best, like_chain };
  Operation operation;
  op::Reduce::Kind kind;
  Instruction instruction{};  ///< For `like_chain`.
  bool takes_block = false;   ///< For each line, and not one thread.
  Operand x{}, y{};
  Walk<2> walk{};
  int lines = 0, length = 0, x_stride = 0, y_stride = 0;

  Launch launch() const { return takes_block ? Launch{lines} : Launch::thread_for_each(lines); }
};

/// What becomes of a sum: clamp(sum + bias + addend, low, high). The addend lies as the result does.
struct Finish {
  Operand bias, addend;
  float low = -INFINITY, high = INFINITY;
};

/// A thread for each element of a dense result.
struct ProductParams {
  static constexpr KernelId id = KernelId::product;
  Operand a, b, y;
  Finish finish;
  Walk<2> walk;
  Divisor columns;
  int items, depth, a_stride, b_stride;

  Launch launch() const { return Launch::thread_for_each(items); }
};

/// A thread for each pack of a result whose rows are positions, and whose columns are channels or what an unfolding
/// finds under the taps.
struct WindowParams {
  static constexpr KernelId id = KernelId::windows;
  static constexpr int kAxes = 3;
  enum Operation : std::uint8_t { convolve, sum, max, unfold };
  struct Axis {
    Divisor count, size;
    int length = 1, stride = 1, dilation = 1, before = 0, x_stride = 0;
  };

  Operation operation;
  Operand x{}, weights{}, y{};
  Finish finish{};
  std::array<Axis, kAxes> axes{};
  Walk<1> images{};
  Divisor packs{}, inputs_per_group{}, outputs_per_group{};
  int width = 1, items = 0, row_stride = 0, channel_stride = 0;
  int filter_stride = 0, tap_stride = 0, depth_stride = 0;  ///< Of the weights.

  Launch launch() const { return Launch::thread_for_each(items); }
};

/// A block takes some directions of sequences from step `begin` to `end`. All but the memory are dense f32.
struct RecurrentParams {
  static constexpr KernelId id = KernelId::recurrent;
  op::Recurrent::Cell cell;
  op::Recurrent::Direction activations;
  bool resets_after_product, has_coupled_gates;
  float clip;
  std::uint64_t reverse = 0;  ///< A bit for each direction.
  int gates = 0, steps = 0, begin = 0, end = 0;
  int runs = 0, runs_per_block = 0;  ///< A run is one direction of one sequence.
  Divisor directions{}, size{};
  Operand x{}, extras{}, lengths{}, hidden{}, memory{}, y{}, last{}, carry{};
  Operand weights{};  ///< [directions, size, gates * size]
  Operand sums{};     ///< [directions, sequences, gates * size]: the weights' share of this step, in their place.
  Walk<1> memory_walk{};

  Launch launch() const { return {(runs - 1) / runs_per_block + 1}; }
};

}  // namespace legato::cuda
