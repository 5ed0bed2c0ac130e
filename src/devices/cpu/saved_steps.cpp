// A plan in a compiled file. Its constants are offsets into the file, so nothing is moved when it is loaded.
#include "devices/cpu/step_bounds.hpp"
#include "devices/cpu/steps.hpp"
#include "file/codec.hpp"
#include "plan/memory.hpp"

namespace legato::cpu {

struct Steps::Saved {
  std::vector<StepList::Step> steps;
  Tensor tables;
  Table<Fetch> fetches;
  std::vector<Note> notes;
  std::vector<Stage> stages;
  Index shared_bytes = 0, strand_bytes = 0, temporary_floats = 0;
  Index work = 0, weight_bytes = 0, first_change = 0;
  bool may_fail = true;

  auto fields() {
    return std::tie(steps, tables, fetches, notes, stages, shared_bytes, strand_bytes, temporary_floats, work,
                    weight_bytes, first_change, may_fail);
  }

  void after_reading() const {
    constexpr Index kLargest = Index{1} << 56;
    for (const Index size : {shared_bytes, strand_bytes, temporary_floats, work, weight_bytes})
      require(size >= 0 && size < kLargest, "a plan has the size {}", size);
    require(shared_bytes % kAlignment == 0 && strand_bytes % kAlignment == 0 && notes.size() == steps.size(),
            "a plan's parts do not fit");
    Index next = 0;
    for (const auto& [start, strands] : stages) {
      require(!strands.empty() && start >= 0 && start <= shared_bytes && start % kAlignment == 0,
              "a plan's stage is out of place");
      for (const Range& strand : strands) {
        require(next <= strand.begin && strand.begin <= strand.end && strand.end <= std::ssize(steps),
                "a plan's strands overlap");
        next = strand.end;
      }
    }
  }
};

std::optional<file::Section> Steps::save(const std::map<const std::byte*, Tensor>& blocks, file::Heap& heap) const {
  // These point to an operator, or to the program's counters.
  const auto is_live = [](const StepList::Step& step) {
    return step.kernel == ReferenceParams::id || step.kernel == static_cast<std::uint8_t>(KernelId::fixed);
  };
  if (std::ranges::any_of(list_.steps, is_live)) return {};
  std::map<Index, Tensor> by_address;
  for (const Tensor& constant : constants_) by_address.emplace(reinterpret_cast<Index>(constant.data()), constant);
  for (const auto& [start, block] : blocks) by_address.emplace(reinterpret_cast<Index>(start), block);
  Tensor tables(TensorView(DType::u8, std::array{std::ssize(list_.tables)}, list_.tables.data()));
  for_each_access(list_, fetches_, *this, kernels_, [&](const Access& access) {
    if (access.address.region != Regions::constants) return;
    const auto after = by_address.upper_bound(access.address.offset + access.begin);
    require(after != by_address.begin(), "a step reads what is no constant");
    const auto& [start, constant] = *std::prev(after);
    require(std::cmp_less_equal(access.address.offset + access.end - start, constant.bytes()),
            "a step reads past a constant");
    const Address moved{file_region(), heap.place(constant) + access.address.offset - start};
    std::memcpy(tables.data() + (reinterpret_cast<const std::byte*>(&access.address) - list_.tables.data()), &moved,
                sizeof moved);
  });
  return file::encode(heap, Saved{list_.steps, tables, fetches_, notes_, stages_, shared_bytes_, strand_bytes_,
                                  list_.temporary_floats, work, weight_bytes, first_change_, may_fail});
}

void Steps::restore(const file::Section& section, std::span<const Index> input_bytes) {
  auto saved = file::decode<Saved>(section);
  list_ = {std::move(saved.steps),
           {saved.tables.data(), saved.tables.data() + saved.tables.bytes()},
           {},
           saved.temporary_floats};
  std::tie(fetches_, notes_, stages_, shared_bytes_, strand_bytes_, work, weight_bytes, may_fail) =
      std::tuple(saved.fetches, std::move(saved.notes), std::move(saved.stages), saved.shared_bytes, saved.strand_bytes,
                 saved.work, saved.weight_bytes, saved.may_fail);
  first_change_ = saved.first_change;
  file_ = section.image;
  lay_out_arena();

  struct Room {
    Index readable = 0, writable = 0;
    Index alignment = sizeof(Index);
  };
  std::vector<Room> rooms(file_region() + 1);
  rooms[Regions::scratch] = rooms[strand_region()] = {shared_bytes_, shared_bytes_, kAlignment};
  rooms[file_region()] = {file_->size, 0, file::kLine};
  for (int i = 0; i < regions.inputs; ++i) rooms[Regions::input(i)] = {input_bytes[i]};
  for (int i = 0; i < regions.outputs; ++i) {
    const auto bytes = static_cast<Index>(TensorView(outputs[i].dtype, outputs[i].extents(), nullptr).bytes());
    rooms[regions.output(i)] = {bytes, bytes};
  }
  Room& states = rooms[regions.state(0)] = {state->bytes};
  for (const StateLayout::Slot& slot : state->slots)
    states.writable += slot.bytes;  // The rings' turns come after them.
  Extents stage_starts(list_.steps.size());
  for (const auto& [start, strands] : stages_)
    for (const Range& strand : strands) std::fill_n(stage_starts.begin() + strand.begin, strand.size(), start);
  within([&] { return file_->name + ": its plan is damaged"; },
         [&] {
           for_each_access(list_, fetches_, *this, kernels_, [&](const Access& access) {
             const auto [region, offset] = access.address;
             require(region > 0 && region < std::ssize(rooms), "there is no region {}", region);
             const Room& room = rooms[region];
             const Index start = stage_starts.empty() ? 0 : stage_starts[std::max<Index>(access.step, 0)];
             require(region != strand_region() || (strand_bytes_ > 0 && offset >= start - access.begin &&
                                                   offset <= start + strand_bytes_ - access.end),
                     "a strand leaves its memory");
             require(offset >= -access.begin &&
                         offset <= (access.writes ? room.writable : room.readable) - access.end &&
                         access.alignment <= room.alignment && offset % access.alignment == 0,
                     "a step cannot {} at offset {} of region {}", access.writes ? "write" : "read", offset, region);
           });
         });
}

}  // namespace legato::cpu
