// What a `Stream` holds.
#pragma once

#include "plan/per_axis.hpp"
#include "runtime/engine.hpp"
#include "runtime/state_block.hpp"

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
  const Binding& prepare(const Call& call, std::span<const std::shared_ptr<const Binding>> known) {
    if (!binding_ || layout_ != binding_->state || !binding_->accepts(call)) [[unlikely]]
      rebind(call, known);
    return *binding_;
  }
  /// Whether its last binding is the one that another has been prepared with, and still fits its states.
  bool is_prepared_like(const StreamState& other) const {
    return binding_ == other.binding_ && layout_ == other.layout_;
  }
  /// Keeps the values of the states whose shapes stay, and zeroes the others.
  void adopt(std::shared_ptr<const StateLayout> layout);
  const Binding& binding() const { return *binding_; }
  const StateBlock& block() const { return block_; }
  /// The frames of its sequence so far, in a program with a time axis.
  Index position() const { return position_; }

  /// Makes what the step wrote the states.
  void commit(Index frames = 0);
  /// Ends a step that was run on copies of the states.
  void commit(std::span<const Tensor> states);

  /// A state's type and shape, without data.
  TensorView describe(std::size_t state) const;
  /// Whether it is still zeros, whose open axes the next input may therefore set.
  bool is_unset(std::size_t state) const { return is_unset_[state]; }
  void read(std::size_t state, void* elements) const;
  Tensor read(std::size_t state) const;
  void write(std::size_t state, const TensorView& value);
  void reset(std::size_t state);
  /// Resets the states from `first` on, and starts a new sequence.
  void reset_from(std::size_t first);
  /// Gives a new stream its position, and values for the states that are not to stay unset.
  void restore(Index position, std::span<const std::optional<Tensor>> states);

  /// What it takes to undo steps.
  struct Backup {
    std::shared_ptr<const StateLayout> layout;
    StateBlock block;
    std::vector<bool> is_unset;
  };
  Backup back_up() const;
  void roll_back(Backup backup);

 private:
  void rebind(const Call& call, std::span<const std::shared_ptr<const Binding>> known);
  void resize(std::size_t state, std::span<const Index> shape);
  PerAxis shape_for(std::size_t state, std::span<const Index> given) const;

  std::shared_ptr<const Engine> engine_;
  std::shared_ptr<const Binding> binding_;
  std::shared_ptr<const StateLayout> layout_;
  StateBlock block_;
  Index position_ = 0;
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
