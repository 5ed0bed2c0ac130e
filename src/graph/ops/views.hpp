// Operators that show the same elements in another arrangement.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

struct Rearranges {
  static bool moves(std::size_t input) { return input == 0; }
};

struct Reshape : Rearranges {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  explicit Reshape(Shape target = {}) : shape(std::move(target)) {}
  Type infer(Types inputs) const;
  static Tensor evaluate(Tensors inputs, const Extents& extents) { return inputs[0].reshaped(extents); }
  void dims(auto&& visit) { std::ranges::for_each(shape, visit); }
  void add_stream_axis(const Dim& n) { shape.insert(shape.begin(), n); }
  auto fields() { return std::tie(shape); }
};

/// Output axis i is input axis `order[i]`.
struct Transpose : Rearranges {
  static constexpr std::string_view name = "transpose";
  Axes order;

  explicit Transpose(Axes axes = {}) : order(std::move(axes)) {}
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types, std::size_t, int axis) const { return {Reach::point, order[axis]}; }
  void add_stream_axis(const Dim&);
  auto fields() { return std::tie(order); }
};

/// Repeats axes of length 1 to reach a shape of the same rank.
struct Broadcast : Rearranges {
  static constexpr std::string_view name = "broadcast";
  Shape shape;

  explicit Broadcast(Shape target = {}) : shape(std::move(target)) {}
  Type infer(Types inputs) const;
  static Tensor evaluate(Tensors inputs, const Extents& extents);
  void dims(auto&& visit) { std::ranges::for_each(shape, visit); }
  void add_stream_axis(const Dim& n) { shape.insert(shape.begin(), n); }
  auto fields() { return std::tie(shape); }
};

/// Positions start, start + step, ... along one axis.
struct Slice : Rearranges {
  static constexpr std::string_view name = "slice";
  int axis = 0;
  Dim start, count;
  Index step = 1;

  Slice() = default;
  Slice(int along, Dim first, Dim length, Index stride = 1)
      : axis(along), start(std::move(first)), count(std::move(length)), step(stride) {}
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  void dims(auto&& visit) {
    visit(start);
    visit(count);
  }
  void add_stream_axis(const Dim&) { ++axis; }
  auto fields() { return std::tie(axis, start, count, step); }
};

/// Replaces an axis by two: `count` frames that start `hop` apart, and the `size` positions of each.
struct Frames : Rearranges {
  static constexpr std::string_view name = "frames";
  int axis = 0;
  Dim count, size, hop;

  Frames() = default;
  Frames(int along, Dim frames, Dim length, Dim step)
      : axis(along), count(std::move(frames)), size(std::move(length)), hop(std::move(step)) {}

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  void dims(auto&& visit) {
    visit(count);
    visit(size);
    visit(hop);
  }
  void add_stream_axis(const Dim&) { ++axis; }
  auto fields() { return std::tie(axis, count, size, hop); }
};

}  // namespace legato::op
