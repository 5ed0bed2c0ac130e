#include "runtime/stream_state.hpp"

namespace legato::detail {

StreamState::StreamState(std::shared_ptr<const Engine> engine)
    : engine_(std::move(engine)),
      layout_(engine_->initial_layout()),
      block_(layout_->bytes, engine_->memory()),
      is_unset_(layout_->slots.size(), true) {
  for (std::size_t i = 0; i < is_unset_.size(); ++i)
    if (const Tensor* initial = engine_->initial_value(i)) write(i, *initial);
}

void StreamState::rebind(const Call& call, std::span<const std::shared_ptr<const Binding>> known) {
  // The known ones were bound for the states that their inputs start with.
  const auto fits = [&](const auto& binding) {
    if (!binding->accepts(call)) return false;
    for (std::size_t i = 0; i < is_unset_.size(); ++i)
      if (!is_unset_[i] && binding->state->slots[i].shape != layout_->slots[i].shape) return false;
    return true;
  };
  const auto found = std::ranges::find_if(known, fits);
  std::shared_ptr<const Binding> binding = found == known.end() ? nullptr : *found;
  if (!binding) {
    std::vector<Type> types = layout_->types();
    Symbols symbols = engine_->signature().read_inputs(call.inputs);
    for (std::size_t i = 0; i < types.size(); ++i)
      if (is_unset_[i]) types[i] = engine_->outline().initial_type(i, symbols);
    binding = engine_->bind(call, types);
  }
  adopt(binding->state);
  binding_ = std::move(binding);
}

void StreamState::adopt(std::shared_ptr<const StateLayout> layout) {
  const bool is_blank = layout->bytes == layout_->bytes && !contains(is_unset_, false);
  if (!is_blank && *layout != *layout_) {
    StateBlock block(layout->bytes, engine_->memory());
    for (std::size_t i = 0; i < layout->slots.size(); ++i) {
      const StateLayout::Slot& from = layout_->slots[i];
      const StateLayout::Slot& to = layout->slots[i];
      if (is_unset_[i] || from.shape != to.shape) continue;
      if (from.ring) to.write(block.on_host(), from.read(block_.on_host()).data());
      else
        copy_elements(to.dtype, to.shape, block_.on_host() + from.offset, from.strides, block.on_host() + to.offset,
                      to.strides);
    }
    block_ = std::move(block);
  }
  layout_ = std::move(layout);
}

void StreamState::commit(Index frames) {
  const Plan& plan = binding_->plan();
  if (plan.next_state != plan.state) layout_ = plan.next_state;
  if (std::exchange(any_unset_, false)) is_unset_.assign(is_unset_.size(), false);
  position_ += frames;
}

void StreamState::commit(std::span<const Tensor> states) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    resize(i, states[i].shape());
    layout_->slots[i].write(block_.on_host(), states[i].data());
    is_unset_[i] = false;
  }
}

void StreamState::resize(std::size_t state, std::span<const Index> shape) {
  if (std::ranges::equal(shape, layout_->slots[state].shape)) return;
  std::vector<Type> types = layout_->types();
  types[state].shape.assign(shape.begin(), shape.end());
  adopt(std::make_shared<const StateLayout>(types));
}

TensorView StreamState::describe(std::size_t state) const {
  const StateLayout::Slot& slot = layout_->slots[state];
  return {slot.dtype, is_unset_[state] ? engine_->unset_shape(state) : slot.shape, nullptr};
}

void StreamState::read(std::size_t state, void* elements) const {
  if (is_unset_[state]) std::fill_n(static_cast<std::byte*>(elements), describe(state).bytes(), std::byte{0});
  else layout_->slots[state].read(block_.on_host(), elements);
}

Tensor StreamState::read(std::size_t state) const {
  const TensorView own = describe(state);
  Tensor tensor(own.dtype, {own.shape.begin(), own.shape.end()});
  read(state, tensor.data());
  return tensor;
}

/// The state's shape once an array of the given shape is written to it; it may not fit that array.
PerAxis StreamState::shape_for(std::size_t state, std::span<const Index> given) const {
  PerAxis shape = PerAxis().append(describe(state).shape);
  const Port& port = engine_->signature().states[state];
  if (given.size() != shape.size() || !fits(port, given)) return shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    if (engine_->grows(state, axis) || (is_unset_[state] && engine_->follows_inputs(state, axis)))
      shape[axis] = given[axis];
  return shape;
}

void StreamState::write(std::size_t state, const TensorView& value) {
  if (!value.strides.empty() || is_on_device(engine_->memory(), value))
    return write(state, copy_to_host(engine_->memory(), value));
  const PerAxis shape = shape_for(state, value.shape);
  const TensorView own(layout_->slots[state].dtype, shape, nullptr);
  const bool is_flat = value.shape.size() == 1 && value.size() == own.size();
  require(value.dtype == own.dtype && (is_flat || std::ranges::equal(shape, value.shape)),
          "state '{}' takes {} or a flat array of {}, not {}", engine_->signature().states[state].name, own, own.size(),
          value);
  resize(state, shape);
  layout_->slots[state].write(block_.on_host(), value.data);
  is_unset_[state] = false;
}

void StreamState::reset(std::size_t state) {
  if (engine_->grows(state)) resize(state, engine_->unset_shape(state));
  if (engine_->is_open(state)) binding_ = nullptr;
  layout_->slots[state].clear(block_.on_host());
  is_unset_[state] = any_unset_ = true;
  if (const Tensor* initial = engine_->initial_value(state)) write(state, *initial);
}

void StreamState::reset_from(std::size_t first) {
  for (std::size_t i = first; i < is_unset_.size(); ++i) reset(i);
  position_ = 0;
}

void StreamState::restore(Index position, std::span<const std::optional<Tensor>> states) {
  std::vector<Type> types = layout_->types();
  for (std::size_t i = 0; i < states.size(); ++i)
    if (const auto& state = states[i]) types[i] = type_of(*state);
  if (types != layout_->types()) adopt(std::make_shared<const StateLayout>(types));
  for (std::size_t i = 0; i < states.size(); ++i) {
    if (const auto& state = states[i]) layout_->slots[i].write(block_.on_host(), state->data());
    is_unset_[i] = !states[i];
  }
  position_ = position;
}

StreamState::Backup StreamState::back_up() const { return {layout_, block_.clone(), is_unset_}; }

void StreamState::roll_back(Backup backup) {
  layout_ = std::move(backup.layout);
  block_ = std::move(backup.block);
  is_unset_ = std::move(backup.is_unset);
  any_unset_ = true;
  binding_ = nullptr;
}

}  // namespace legato::detail
