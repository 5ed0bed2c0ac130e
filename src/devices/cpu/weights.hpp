#pragma once

#include <map>
#include <unordered_map>

#include "devices/cpu/machine.hpp"
#include "graph/builder.hpp"
#include "plan/memory.hpp"
#include "plan/plan.hpp"

namespace legato::cpu {

/// Lays weights out in the order in which kernels read them, with slack at the end. Equal results
/// are kept once, which is how a program's variants share them.
class WeightStore {
 public:
  explicit WeightStore(const Kernels& kernels) : lanes_(kernels.lanes), panel_width_(kernels.panel_width) {}

  /// `matrices` shows the tensor, of f32 or f16, as [matrices, taps, depth, columns].
  Packing pack_matrices(const Tensor& tensor, const View& matrices);
  /// Likewise for `CrossedParams`, from f32. Nothing if they are not finite, or have so many near zero that a result
  /// could be far smaller than the operands would suggest, and so drown in the error. Nor if they are to be narrow, and
  /// that loses any bit.
  std::optional<Packing> pack_crossed(const Tensor& tensor, const View& matrices, bool is_narrow);
  /// Likewise for `DotsParams`, from finite f32.
  Packing pack_dots(const Tensor& tensor, const View& matrices, Arithmetic arithmetic);
  /// Likewise for `IntegerParams`, from i8 or i16.
  Packing pack_integers(const Tensor& tensor, const View& matrices, Arithmetic arithmetic);
  /// One value, or one for each column, as one for each column.
  const float* pack_columns(const Tensor& values, Index columns);
  /// See `RecurrentParams::weights`. They are f32 or f16.
  Packing pack_recurrent(const Tensor& weights, const Tensor& extras, Index gates, Index abreast);
  /// Holds on to a block from a compiled file, which must have room for so many floats.
  void adopt(const Tensor& block, Index floats);

  /// Says how much is about to be packed.
  void expect(Index bytes) { expected_bytes_ = bytes; }

  Index panel_width() const { return panel_width_; }
  /// The floats from one packed matrix to the next.
  Index packed_size(Index rows, Index columns, Arithmetic arithmetic, bool is_narrow) const {
    if (is_whole(arithmetic)) return IntegerParams::words(rows, arithmetic) * round_up(columns, lanes_);
    if (takes_dots(arithmetic)) {
      const DotsParams::Layout layout(rows, round_up(columns, lanes_), arithmetic);
      return layout.chunks * layout.chunk_size;
    }
    if (arithmetic == Arithmetic::plain) return rows * round_up(columns, lanes_) / (is_narrow ? 2 : 1);
    const CrossedParams::Layout layout(rows, round_up(columns, lanes_), is_narrow);
    return layout.chunks * layout.chunk_size;
  }
  /// Likewise for a direction of a recurrent layer, or for those that share a vector.
  Index recurrent_size(Index size, Index gates, bool is_narrow) const {
    return round_up(size, lanes_) / lanes_ * RecurrentParams::block_size(size, gates, lanes_, is_narrow);
  }
  /// How many directions of a recurrent layer can share a vector.
  Index side_by_side(Index directions, Index size) const;

  /// By where they start.
  const std::map<const std::byte*, Tensor>& blocks() const { return blocks_; }
  /// A bit for each arithmetic that weights were packed for.
  Index arithmetics() const { return arithmetics_; }
  void note(Arithmetic arithmetic) { arithmetics_ |= Index{1} << static_cast<Index>(arithmetic); }

 private:
  /// Matrices in a block. A panel starts so many elements into its matrix for each column before it.
  struct Panels {
    Index start, count, stride, per_column, columns;
  };

  /// Zeros.
  Tensor room_for(Index floats);
  /// The last room, or an equal block in its place.
  Tensor keep(const Tensor& packed);
  void give_back(const Tensor& room);
  /// One matrix for `pack_crossed`. False if it is unfit.
  bool pack_chunks(const Tensor& matrix, const CrossedParams::Layout& layout, bool is_narrow, float* chunk) const;
  /// The signed terms in each word of [count, rows, columns], as [count, rows * group, columns].
  static Value* from_words(Builder& b, Value* words, Index group);
  /// Some rows of all panels, as [count, rows, columns].
  Value* from_panels(Builder& b, const Tensor& elements, const Panels& panels, Range rows) const;

  Index lanes_, panel_width_;
  std::map<const std::byte*, Tensor> blocks_;
  std::unordered_multimap<std::uint64_t, const std::byte*> by_start_;
  Index arithmetics_ = 0;
  std::shared_ptr<std::byte> slab_;  // Blocks are cut from it, so that small ones share huge pages.
  Index slab_size_ = 0, slab_used_ = 0, expected_bytes_ = 0;
};

inline Address address_of(const float* constant) { return {Regions::constants, reinterpret_cast<Index>(constant)}; }

/// The root mean square of each row, once that of each column is 1.
std::vector<float> row_sizes(const Tensor& matrix);
bool are_finite(std::span<const float> weights);

/// One of some matrices as dense [rows, columns].
Tensor matrix_of(const Tensor& tensor, const View& matrices, Index number);

/// The same bytes as a vector of another type.
Tensor reinterpreted(const Tensor& block, DType dtype);
/// A recipe for the elements of a vector that a view shows.
Value* box_of(Builder& b, const Tensor& elements, const View& box);

/// A matrix product's right operand [..., K, N] as [matrices, 1, K, N]. The view must be dense.
View as_matrices(const op::MatMul& product, const View& weights);
/// A convolution's weights [O, C / groups, taps...] as [groups, taps, C / groups, O / groups]; a
/// depthwise one's as a single group. The view must be dense.
View as_matrices(const op::Conv& conv, const View& weights, bool is_depthwise);

inline bool is_depthwise(const op::Conv& conv, const PerAxis& weights) {
  return conv.groups > 1 && weights[0] == conv.groups && weights[1] == 1;
}

}  // namespace legato::cpu
