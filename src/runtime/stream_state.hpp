// What a `Stream` holds.
#pragma once

#include "plan/memory.hpp"
#include "runtime/engine.hpp"

namespace legato::detail {

class StreamState {
 public:
  explicit StreamState(std::shared_ptr<const Engine> engine);

  const Engine& engine() const { return *engine_; }

  /// Marks the stream as in use, or throws if it already is.
  void claim() const {
    require(!is_claimed_.exchange(true, std::memory_order_acquire), "the stream is already in use by another call");
  }
  void release() const { is_claimed_.store(false, std::memory_order_release); }

  /// Finds the binding for a step, first among `known`, and brings the states into its layout.
  const Binding& prepare(std::span<const TensorView> inputs, std::span<const std::shared_ptr<const Binding>> known) {
    if (!binding_ || layout_ != binding_->state || !binding_->accepts(inputs)) [[unlikely]]
      rebind(inputs, known);
    return *binding_;
  }
  const Binding& binding() const { return *binding_; }
  const AlignedBytes& block() const { return block_; }
  /// Makes what the step wrote the states.
  void commit();
  /// Ends a step that was run on copies of the states.
  void commit(std::span<const Tensor> states);

  Tensor read(std::size_t state) const { return layout_->slots[state].read(block_.data()); }
  void write(std::size_t state, const TensorView& value);
  void reset(std::size_t state);

 private:
  void rebind(std::span<const TensorView> inputs, std::span<const std::shared_ptr<const Binding>> known);
  /// Keeps the values of the states whose shapes stay, and zeroes the others.
  void adopt(std::shared_ptr<const StateLayout> layout);
  void resize(std::size_t state, const Extents& shape);
  Extents shape_for(std::size_t state, std::span<const Index> given) const;

  std::shared_ptr<const Engine> engine_;
  std::shared_ptr<const Binding> binding_;
  std::shared_ptr<const StateLayout> layout_;
  AlignedBytes block_;
  /// The states that are still zeros, whose open axes the next input may therefore set.
  std::vector<bool> is_unset_;
  bool any_unset_ = true;
  mutable std::atomic<bool> is_claimed_ = false;
};

/// Holds a stream for the length of a call.
class Claim {
 public:
  explicit Claim(const StreamState& stream) : stream_(stream) { stream.claim(); }
  ~Claim() { stream_.release(); }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  const StreamState& stream_;
};

}  // namespace legato::detail
