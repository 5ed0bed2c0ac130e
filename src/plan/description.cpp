#include "plan/description.hpp"

#include "plan/memory.hpp"

namespace legato {
namespace {

std::string region_of(const Buffer& buffer, const Regions& regions) {
  const Index region = buffer.address.region;
  if (region == Regions::scratch) return "scratch";
  if (region < regions.output(0)) return "input";
  if (region < regions.state(0)) return "output";
  return region < regions.count() ? "state" : "band";
}

void add_once(Axes& list, int number) {
  if (!contains(list, number)) list.push_back(number);
}

/// Returns the numbers that the schedule's buffers got.
std::map<int, int> add_steps(PlanInfo& info, const Schedule& schedule, const Regions& regions) {
  std::map<int, int> numbers;
  for (const Task& task : schedule.tasks) {
    const auto step = static_cast<int>(info.steps.size());
    const auto used = [&](const std::vector<View>& views) {
      Axes list;
      for (const View& view : views) {
        const Buffer& buffer = schedule.buffer(view);
        if (buffer.is_constant()) continue;
        const auto [entry, is_new] = numbers.emplace(view.buffer, info.buffers.size());
        if (is_new)
          info.buffers.push_back({region_of(buffer, regions), buffer.address.offset,
                                  buffer.size * static_cast<Index>(size_of(buffer.dtype)), step});
        info.buffers[entry->second].last_step = step;
        add_once(list, entry->second);
      }
      return list;
    };
    info.steps.push_back({std::string(task.name), "", task.work, used(task.reads), used(task.writes)});
  }
  return numbers;
}

std::vector<Lifetime> temporaries_of(const PlanInfo& info) {
  std::vector<Lifetime> temporaries;
  for (const PlanInfo::Buffer& buffer : info.buffers)
    if (buffer.region == "scratch" || buffer.region == "band")
      temporaries.push_back({buffer.bytes, buffer.first_step, buffer.last_step});
  return temporaries;
}

}  // namespace

PlanInfo describe_schedule(const Schedule& schedule, const Regions& regions, const BoundGraph& bound,
                           std::span<const Mosaic> values) {
  PlanInfo info;
  const std::map<int, int> buffers = add_steps(info, schedule, regions);
  info.alive_bytes = most_alive(temporaries_of(info));
  std::map<const Value*, int> numbers;
  std::map<int, int> first_to_show;
  for (const BoundNode& node : bound.nodes()) {
    for (const Value& value : node.node->outputs) {
      if (value.known != Value::at_run) continue;
      const int number = numbers[&value] = static_cast<int>(info.values.size());
      const Extents shape = bound.type_of(&value).extents();
      PlanInfo::Value& own = info.values.emplace_back(
          PlanInfo::Value{node.node->name, describe(node.op), value.dtype(), part(shape, 1, shape.size())});
      for (const Value* input : node.node->inputs)
        if (numbers.contains(input)) add_once(own.inputs, numbers[input]);
      const Mosaic& mosaic = values[value.id];
      for (const Mosaic::Piece& piece : mosaic.pieces) {
        int place = piece.view.buffer;
        if (const int owner = first_to_show.emplace(place, number).first->second;
            owner != number && !schedule.buffers[place].is_constant())
          add_once(own.view_of, owner);
        while (schedule.buffers[place].forwarded_to >= 0) place = schedule.buffers[place].forwarded_to;
        if (buffers.contains(place)) add_once(own.buffers, buffers.at(place));
        if (mosaic.is_whole() && place == piece.view.buffer && !own.buffers.empty())
          own.strides = part(piece.view.strides.vector(), 1, shape.size());
      }
    }
  }
  return info;
}

}  // namespace legato
