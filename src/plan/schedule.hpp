// The work of one plan, while it can still be rearranged.
#pragma once

#include <functional>

#include "plan/plan.hpp"
#include "plan/step_data.hpp"

namespace legato {

class Encoder;

struct Buffer {
  DType dtype = DType::f32;
  Index size = 0;  ///< In elements.
  Address address{Regions::scratch};
  int state = -1;  ///< The state that it holds, if any.
  /// If that is a ring: the elements of one position along its axis, and where its turn is. Only copies and depthwise
  /// products read rings.
  Index frame = 0;
  Address turn{};
  Index lane = 0;         ///< On a parallel device, the elements that each stream has of what a call brings.
  int constant = -1;      ///< Its place among the schedule's constants, if it is one.
  int forwarded_to = -1;  ///< The buffer that its writer writes to instead.

  bool is_scratch() const { return address.region == Regions::scratch; }
  bool is_constant() const { return address.region == Regions::constants; }
  /// Whether it is the plan's own, and not something that each call brings.
  bool stays_put() const { return is_scratch() || is_constant(); }
  bool is_ring() const { return frame > 0; }
  bool has_slack() const { return is_scratch() || state >= 0; }
};

/// One operation of a pointwise chain. Operands are positions in the chain; a load's is a read.
struct Expression {
  int code = 0;  ///< The device's own number for it.
  int arity = 0;
  std::array<int, 3> operands{};

  static Expression load(Index read) { return {.operands = {static_cast<int>(read)}}; }
  bool is_load() const { return arity == 0; }
};

/// Tasks in a row that need nothing from the other strands of their stage, and can run beside those.
struct Strand {
  int stage = -1, number = -1;

  explicit operator bool() const { return stage >= 0; }
  bool operator==(const Strand&) const = default;
};

/// A future step. Scratch buffers are written once, before they are read.
struct Task {
  enum Kind : std::uint8_t {
    copy,
    chain,
    turn,  ///< Of the ring that it writes, by that view's offset.
    kernel,
  };
  Kind kind = kernel;
  std::string_view name;
  Strand strand;
  std::vector<View> reads, writes;

  // For a chain, whose views all have the same extents.
  std::vector<Expression> expressions;
  std::vector<int> stored;  ///< What each write receives.

  // For a kernel.
  std::function<void(const Task&, Encoder&)> encode;
  bool writes_any_rows = false;  ///< Its one result may go anywhere that keeps the last axis contiguous.
  bool may_fail = false;
  Index work = 0;  ///< Its multiply-adds, if it has many for each element that it writes.
  Index weight_bytes = 0;
};

class Schedule {
 public:
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
  std::vector<Tensor> constants;  ///< Whatever buffers point into.
  std::string_view name;          ///< For the tasks added from now on.
  Strand strand;                  ///< Likewise.

  const Buffer& buffer(const View& view) const { return buffers[view.buffer]; }
  View add_buffer(Buffer buffer, const PerAxis& extents, const PerAxis& strides);
  /// Scratch memory, with the axes in `order` from the outermost in.
  View allocate(DType dtype, const PerAxis& extents, const Axes& order);
  View allocate(DType dtype, const PerAxis& extents) {
    return allocate(dtype, extents, axis_range(0, static_cast<int>(extents.size())));
  }
  View constant(const Tensor& tensor);
  /// A dense copy of a view of a constant.
  Tensor elements_of(const View& walked) const;

  Task& add(Task task);
  void copy(View from, const View& to);
  void copy(const Mosaic& from, const View& to);
  View materialize(const Mosaic& from, DType dtype, const Axes& order);

  /// Whether the device could run two chains as one.
  using MayJoin = std::function<bool(const Task&, const Task&)>;
  /// Joins pointwise chains that walk the same elements in the same order.
  void fuse_chains(const MayJoin& may_join);
  /// Drops the tasks, and the parts of chains, whose results nothing reads.
  void remove_unread();
  /// Lets a task write straight to where its only reader would copy the result.
  void forward_writes();
};

/// The part of `whole` that a piece of a mosaic stands for.
View place_of(const Mosaic::Piece& piece, const View& whole);

}  // namespace legato
