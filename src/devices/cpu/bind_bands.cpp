// Binds a chain once for each band, with its values narrowed to what that band needs. Each band is a strand.
#include <ranges>

#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

/// `whole` begins at `origin`.
Mosaic cut(Mosaic whole, const PerAxis& origin, const Box& box) {
  for (int axis = 0; axis < std::ssize(origin); ++axis)
    if (box.extents[axis] != whole.extents[axis])
      whole = whole.sliced(axis, box.origin[axis] - origin[axis], box.extents[axis]);
  return whole;
}

}  // namespace

void Binder::bind_in_bands(const Chain& chain) {
  // What all bands read is brought into shape once.
  std::map<const Value*, Mosaic> outside;
  for (const Link& link : chain.links) {
    node_ = link.bound->node;
    schedule_.name = node_->name;
    for (std::size_t i = 0; i < link.inputs.size(); ++i) {
      const Value* value = link.inputs[i];
      if (std::ranges::count(chain.links, value, &Link::result) > 0) continue;
      const bool is_right_operand = i == 1 && op_as<op::MatMul>(node_->op) && !value->is_constant();
      if (is_right_operand) outside[value] = as_right_operand();
      else if (i < link.types.size()) outside.try_emplace(value, view(i));
      else outside.try_emplace(value, addend_of(lowering_.prepared.at(node_), values_[value->id].order()).value());
    }
  }

  const Link& last = chain.links.front();

  auto copies = std::move(copies_);
  Mosaic result;
  result.extents = last.extents;
  PerAxis counts = last.extents;
  for (std::size_t axis = 0; axis < counts.size(); ++axis)
    counts[axis] = (counts[axis] + chain.band[axis] - 1) / chain.band[axis];
  for_each_index(counts, [&](const Extents& index) {
    Box band{index, chain.band};
    for (std::size_t axis = 0; axis < counts.size(); ++axis) {
      band.origin[axis] *= chain.band[axis];
      band.extents[axis] = std::min(chain.band[axis], last.extents[axis] - band.origin[axis]);
    }
    schedule_.strand = {last.result->id, strand_count_++};
    copies_.clear();
    bind_band(chain, band, outside);
    for (Mosaic::Piece& piece : values_[last.result->id].pieces) {
      for (std::size_t axis = 0; axis < counts.size(); ++axis) piece.origin[axis] += band.origin[axis];
      result.pieces.push_back(piece);
    }
  });
  schedule_.strand = {};
  copies_ = std::move(copies);
  values_[last.result->id] = std::move(result);
}

void Binder::bind_band(const Chain& chain, const Box& band, const std::map<const Value*, Mosaic>& outside) {
  auto [boxes, needs] = chain.cut_for(band).value();
  for (const Link& link : chain.links | std::views::reverse) {
    std::map<const Value*, Mosaic> uncut;
    for (std::size_t i = 0; i < link.inputs.size(); ++i) {
      const Value* value = link.inputs[i];
      const Box& need = needs.back()[i];
      const auto given = outside.find(value);
      if ((given == outside.end() && need == boxes.at(value)) || !uncut.emplace(value, values_[value->id]).second)
        continue;
      values_[value->id] = given == outside.end() ? cut(uncut[value], boxes.at(value).origin, need)
                                                  : cut(given->second, PerAxis(need.origin.size()), need);
    }
    const Box& own = boxes.at(link.result);
    band_ = &own.extents;
    bind_node(link.bound->node, link.narrowed(own, needs.back().front()));
    band_ = nullptr;
    needs.pop_back();
    for (auto& [value, mosaic] : uncut) {
      values_[value->id] = std::move(mosaic);
      copies_.erase(value);
    }
  }
}

}  // namespace legato::cpu
