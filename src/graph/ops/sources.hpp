// Operators without inputs.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "graph/ops/facts.hpp"

namespace legato {
class Builder;
struct Value;

/// What a device made of a layer's weights. A compiled file keeps it, and with it the only copy of them if it can.
struct Packing {
  Tensor block;
  Extents form;  ///< In the device's own terms. Empty until it has packed them.
  /// Builds the weights from the block, in any shape. Null if they cannot be had back.
  std::function<Value*(Builder&)> unpack;
  bool is_rounded = false;  ///< To the precision that the user asked for, so the file needs no more of them.
};
}  // namespace legato

namespace legato::op {

/// One of the caller's inputs, or a state as the last step left it.
struct Input {
  static constexpr std::string_view name = "input";
  static constexpr std::size_t arity = 0;
  Type type;
  bool is_state = false;
  int index = 0;
  /// A small input has a symbol for each element. A state may have one that is 1 until a step has written it.
  std::optional<int> first_value_symbol{};

  Type infer(Types) const { return type; }
  [[noreturn]] static Tensor evaluate(Tensors, const Extents&) { fail("an input has no value yet"); }
  void dims(auto&& visit) { std::ranges::for_each(type.shape, visit); }
  void add_stream_axis(const Dim& n) { type.shape.insert(type.shape.begin(), n); }
  auto fields() { return std::tie(type, is_state, index, first_value_symbol); }
  bool operator==(const Input&) const = default;
};

struct Constant {
  static constexpr std::string_view name = "constant";
  static constexpr std::size_t arity = 0;
  Tensor tensor;

  Type infer(Types) const { return type_of(tensor); }
  Tensor evaluate(Tensors, const Extents&) const { return tensor; }
  auto fields() { return std::tie(tensor); }
};

/// A constant that may lie elsewhere until it is asked for, such as in the model's file.
struct Stored {
  static constexpr std::string_view name = "stored";
  static constexpr std::size_t arity = 0;
  Type type;
  std::function<Tensor()> read;      ///< Null once a device has taken the elements.
  std::shared_ptr<Packing> packing;  ///< Only on the way to or from a compiled file.

  Stored() = default;
  Stored(Type of_elements, std::function<Tensor()> reader) : type(std::move(of_elements)), read(std::move(reader)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Stored(const Tensor& tensor) : Stored(type_of(tensor), [tensor] { return tensor; }) {}
  Type infer(Types) const { return type; }
  Tensor evaluate(Tensors, const Extents&) const { return read(); }
};

/// A small tensor of sizes.
struct Dims {
  static constexpr std::string_view name = "dims";
  static constexpr std::size_t arity = 0;
  Type type;
  std::vector<Dim> values;

  Type infer(Types) const { return type; }
  Tensor evaluate(Tensors, const Extents& shape) const { return Tensor::of(Type{.shape = values}.extents(), shape); }
  void dims(auto&& visit) { std::ranges::for_each(values, visit); }
  auto fields() { return std::tie(type, values); }
};

/// 0, 1, 2, ...
struct Iota {
  static constexpr std::string_view name = "iota";
  static constexpr std::size_t arity = 0;
  Dim count;

  Type infer(Types) const { return {DType::i64, {count}}; }
  static Tensor evaluate(Tensors, const Extents& shape) {
    Tensor result(DType::i64, shape);
    std::iota(result.as<Index>().begin(), result.as<Index>().end(), Index{0});
    return result;
  }
  void dims(auto&& visit) { visit(count); }
  auto fields() { return std::tie(count); }
};

/// Numbers drawn evenly from [0, 1), fresh on each run, so it is never folded.
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr std::size_t arity = 0;
  Type type;
  std::optional<std::uint64_t> seed;                  ///< With none, each program draws other numbers.
  std::shared_ptr<std::atomic<std::uint64_t>> state;  ///< All plans, streams and threads draw from one sequence.

  explicit Random(Type drawn = {}, std::optional<std::uint64_t> first = 0);

  Type infer(Types) const;
  Tensor evaluate(Tensors, const Extents& shape) const;
  void dims(auto&& visit) { std::ranges::for_each(type.shape, visit); }
  void add_stream_axis(const Dim& n) { type.shape.insert(type.shape.begin(), n); }
  auto fields() { return std::tie(type, seed); }
  void after_reading() { *this = Random(type, seed); }
};

}  // namespace legato::op
