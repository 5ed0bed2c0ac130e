// Reading states, and writing what they become.
#include "plan/view_binder.hpp"

namespace legato {
namespace {

struct Move {
  View from, to;

  bool overwrites(const Move& other) const {
    return to.buffer == other.from.buffer && to.range().first <= other.from.range().second &&
           other.from.range().first <= to.range().second;
  }
  /// How many elements it slides its part of a state back by, if that is all that it does.
  std::optional<Index> slide() const {
    const bool slides =
        from.offset >= to.offset && View{from.buffer, to.offset, from.extents, from.strides}.same_as(to);
    return slides ? std::optional(from.offset - to.offset) : std::nullopt;
  }
  /// A copy can slide contiguous runs in place.
  bool is_shift() const { return slide() && to.is_contiguous_along(to.order().back()); }
};

/// The slide that most of a state's elements make, if any, and how many of them do.
std::pair<Index, Index> commonest_slide(const std::vector<Move>& moves) {
  std::map<Index, Index> sizes{{0, 0}};
  for (const Move& move : moves)
    if (const auto slide = move.slide()) sizes[*slide] += move.to.size();
  return *std::ranges::max_element(sizes, {}, [](const auto& entry) { return entry.second; });
}

/// The axis that a slide of so many elements is along.
std::optional<int> axis_of(Index slide, const StateLayout::Slot& slot) {
  for (int axis = 0; axis < std::ssize(slot.shape); ++axis)
    if (slide > 0 && slide % slot.strides[axis] == 0 && slide / slot.strides[axis] < slot.shape[axis]) return axis;
  return {};
}

}  // namespace

void ViewBinder::add_states(int stream, Index count) {
  const int region = plan_.regions.state(stream);
  std::vector<View>& views = states_.emplace_back();
  for (int state = 0; const StateLayout::Slot& slot : plan_.state->slots) {
    const Buffer buffer{.dtype = slot.dtype,
                        .address = {region, slot.offset},
                        .state = state++,
                        .frame = slot.ring ? slot.strides[*slot.ring] : 0,
                        .turn = {region, slot.turn}};
    const Index apart = count > 1 ? slot.bytes / static_cast<Index>(size_of(slot.dtype)) : 0;
    views.push_back(schedule_.add_buffer(buffer, joined({count}, slot.shape), joined({apart}, slot.strides)));
  }
}

bool ViewBinder::show(const op::Input& op) {
  const PerAxis extents = output_extents();
  if (!op.is_state)
    return define(schedule_.add_buffer({.dtype = op.type.dtype, .address = {Regions::input(op.index)}}, extents,
                                       dense_strides(extents)));
  Mosaic all = states_[0][op.index];
  for (std::size_t group = 1; group < states_.size(); ++group) all.append(states_[group][op.index], 0);
  return define(std::move(all));
}

View ViewBinder::next_state(int group, int state) const {
  View view = states_[group][state];
  view.extents = joined({view.extents[0]}, plan_.next_state->slots[state].shape);
  return view;
}

/// Puts what is appended to a state in its spare room at once, so that the longer state needs no copy.
void ViewBinder::grow_in_place(Mosaic& value, int state) {
  const View& old = states_[0][state];
  const View target = next_state(0, state);
  const auto stays = [&](const Mosaic::Piece& piece) { return piece.view.same_as(place_of(piece, target)); };
  const auto fits = [&](const Mosaic::Piece& piece) {
    return stays(piece) || !std::ranges::equal(piece.origin, old.extents, std::less());
  };
  if (states_.size() > 1 || target.extents == old.extents || !std::ranges::all_of(value.pieces, fits)) return;
  for (const Mosaic::Piece& piece : value.pieces)
    if (!stays(piece)) schedule_.copy(piece.view, place_of(piece, target));
  value = target;
}

void ViewBinder::write_states(int group) {
  schedule_.name = kStatesTask;
  std::vector<Move> carried;  // From a state.
  std::vector<Move> fresh;
  std::vector<std::pair<View, Index>> turns;
  for (int state = 0; state < std::ssize(graph_.next_states); ++state) {
    const View target = next_state(group, state);
    const Index streams = target.extents[0];
    std::vector<Move> moves;
    for (const Mosaic::Piece& piece : values_[graph_.next_states[state]->id].sliced(0, group * streams, streams).pieces)
      moves.push_back({piece.view, place_of(piece, target)});

    const auto [slide, sliding] = commonest_slide(moves);
    if (2 * sliding >= target.size() && sliding > 0) slides_[state] = axis_of(slide, plan_.state->slots[state]);
    const Index frame = schedule_.buffer(target).frame;
    const Index turn = frame > 0 && slide % frame == 0 ? slide : 0;
    if (turn > 0) turns.emplace_back(target, turn);
    for (const Move& move : moves)
      if (move.slide() != turn) (schedule_.buffer(move.from).state >= 0 ? carried : fresh).push_back(move);
  }

  // A move that would spoil what is still to be read goes through scratch memory.
  std::vector<Move> direct;
  for (const Move& move : carried) {
    const auto is_spoiled = [&](const Move& other) {
      return move.overwrites(other) && (&other != &move || !move.is_shift() || style_ == parallel);
    };
    const bool has_ring = schedule_.buffer(move.from).is_ring() || schedule_.buffer(move.to).is_ring();
    if (!has_ring && std::ranges::none_of(carried, is_spoiled)) direct.push_back(move);
    else fresh.push_back({schedule_.materialize(move.from, schedule_.buffer(move.to).dtype, move.to.order()), move.to});
  }
  for (const auto& [ring, by] : turns) schedule_.add({.kind = Task::turn, .writes = {View{ring.buffer, by}}});
  for (const Move& move : joined(direct, fresh)) schedule_.copy(move.from, move.to);
}

}  // namespace legato
