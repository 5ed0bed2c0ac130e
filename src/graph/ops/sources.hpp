// Operators without inputs.
#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "graph/ops/facts.hpp"

namespace legato::op {

/// One of the caller's inputs, or a state as the last step left it.
struct Input {
  static constexpr std::string_view name = "input";
  Type type;
  bool is_state = false;
  int index = 0;
  /// A small input has a symbol for each element. A state may have one that is 1 until a step has written it.
  std::optional<int> first_value_symbol{};

  Type infer(Types) const { return type; }
  [[noreturn]] static Tensor evaluate(Tensors, const Extents&) { fail("an input has no value yet"); }
  void dims(auto&& visit) { std::ranges::for_each(type.shape, visit); }
  void add_stream_axis(const Dim& n) { type.shape.insert(type.shape.begin(), n); }
};

struct Constant {
  static constexpr std::string_view name = "constant";
  Tensor tensor;

  Type infer(Types) const { return type_of(tensor); }
  Tensor evaluate(Tensors, const Extents&) const { return tensor; }
};

/// A constant that may lie elsewhere until it is asked for, such as in the model's file.
struct Stored {
  static constexpr std::string_view name = "stored";
  Type type;
  std::function<Tensor()> read;  ///< Null once a device has taken the elements.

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
  Type type;
  std::vector<Dim> values;

  Type infer(Types) const { return type; }
  Tensor evaluate(Tensors, const Extents& shape) const { return Tensor::of(Type{.shape = values}.extents(), shape); }
  void dims(auto&& visit) { std::ranges::for_each(values, visit); }
};

/// 0, 1, 2, ...
struct Iota {
  static constexpr std::string_view name = "iota";
  Dim count;

  Type infer(Types) const { return {DType::i64, {count}}; }
  static Tensor evaluate(Tensors, const Extents& shape) {
    Tensor result(DType::i64, shape);
    std::iota(result.as<Index>().begin(), result.as<Index>().end(), Index{0});
    return result;
  }
  void dims(auto&& visit) { visit(count); }
};

/// Numbers drawn evenly from [0, 1), fresh on each run, so it is never folded.
struct Random {
  static constexpr std::string_view name = "random";
  Type type;
  std::shared_ptr<std::atomic<std::uint64_t>> state;  ///< All plans, streams and threads draw from one sequence.

  Random(Type drawn, std::uint64_t seed)
      : type(std::move(drawn)), state(std::make_shared<std::atomic<std::uint64_t>>(seed)) {}
  Type infer(Types) const;
  Tensor evaluate(Tensors, const Extents& shape) const;
  void dims(auto&& visit) { std::ranges::for_each(type.shape, visit); }
  void add_stream_axis(const Dim& n) { type.shape.insert(type.shape.begin(), n); }
};

}  // namespace legato::op
