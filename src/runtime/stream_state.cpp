#include "runtime/stream_state.hpp"

namespace legato::detail {

StreamState::StreamState(std::shared_ptr<const Engine> engine)
    : engine_(std::move(engine)),
      layout_(engine_->initial_layout()),
      block_(layout_->bytes),
      is_unset_(layout_->slots.size(), true) {}

void StreamState::rebind(std::span<const TensorView> inputs, std::span<const std::shared_ptr<const Binding>> known) {
  const auto found = std::ranges::find_if(
      known, [&](const auto& binding) { return binding->accepts(inputs) && *binding->state == *layout_; });
  std::shared_ptr<const Binding> binding = found == known.end() ? nullptr : *found;
  if (!binding) {
    std::vector<Type> types = layout_->types();
    Symbols symbols = engine_->signature().read_inputs(inputs);
    for (std::size_t i = 0; i < types.size(); ++i)
      if (is_unset_[i]) types[i] = engine_->initial_type(i, symbols);
    binding = engine_->bind(inputs, types);
  }
  adopt(binding->state);
  binding_ = std::move(binding);
}

void StreamState::adopt(std::shared_ptr<const StateLayout> layout) {
  if (*layout != *layout_) {
    AlignedBytes block(layout->bytes);
    for (std::size_t i = 0; i < layout->slots.size(); ++i) {
      const StateLayout::Slot& from = layout_->slots[i];
      const StateLayout::Slot& to = layout->slots[i];
      if (from.shape == to.shape)
        copy_elements(to.dtype, to.shape, block_.data() + from.offset, from.strides, block.data() + to.offset,
                      to.strides);
    }
    block_ = std::move(block);
  }
  layout_ = std::move(layout);
}

void StreamState::commit() {
  if (const auto& next = binding_->plan().next_state; next != layout_) layout_ = next;
  if (std::exchange(any_unset_, false)) is_unset_.assign(is_unset_.size(), false);
}

void StreamState::commit(std::span<const Tensor> states) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    resize(i, states[i].shape());
    layout_->slots[i].write(block_.data(), states[i].data());
    is_unset_[i] = false;
  }
}

void StreamState::resize(std::size_t state, const Extents& shape) {
  if (shape == layout_->slots[state].shape) return;
  std::vector<Type> types = layout_->types();
  types[state].shape.assign(shape.begin(), shape.end());
  adopt(std::make_shared<const StateLayout>(types));
}

/// The state's shape once an array of the given shape is written to it; it may not fit that array.
Extents StreamState::shape_for(std::size_t state, std::span<const Index> given) const {
  Extents shape = layout_->slots[state].shape;
  const Port& port = engine_->signature().states[state];
  if (given.size() != shape.size() || !fits(port, given)) return shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if (engine_->grows(state, axis) || (is_unset_[state] && engine_->follows_inputs(state, axis)))
      shape[axis] = given[axis];
  return shape;
}

void StreamState::write(std::size_t state, const TensorView& value) {
  const Extents shape = shape_for(state, value.shape);
  const TensorView own(layout_->slots[state].dtype, shape, nullptr);
  const bool is_flat = value.shape.size() == 1 && value.size() == own.size();
  require(value.dtype == own.dtype && (is_flat || std::ranges::equal(shape, value.shape)),
          "state '{}' takes {} or a flat array of {}, not {}", engine_->signature().states[state].name, own, own.size(),
          value);
  resize(state, shape);
  layout_->slots[state].write(block_.data(), value.data);
  is_unset_[state] = false;
}

void StreamState::reset(std::size_t state) {
  if (engine_->is_open(state)) {
    Symbols unset;
    resize(state, engine_->initial_type(state, unset).extents());
    binding_ = nullptr;
  }
  const StateLayout::Slot& slot = layout_->slots[state];
  std::fill_n(block_.data() + slot.offset, slot.bytes, std::byte{0});
  is_unset_[state] = any_unset_ = true;
}

}  // namespace legato::detail
