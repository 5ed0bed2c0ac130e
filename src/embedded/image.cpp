#include "embedded/image.hpp"

#include "graph/hash.hpp"
#include "plan/placement.hpp"
#include "plan/stream_axis.hpp"
#include "plan/view_binder.hpp"
#include "rewrite/rewrite.hpp"

namespace legato::embedded {
namespace {

static_assert(PerAxis::kCapacity < LEGATO_MOST_LOOPS);

void drop_reals(Graph& graph) {
  for (Value*& output : graph.outputs) {
    const bool is_converted = output->made_by<op::Binary>() && output->input(0)->made_by<op::Cast>();
    require(is_converted && output->known == Value::at_run, "{} is an output that no input decides",
            output->node->name);
    output = output->input(0)->input(0);
  }
  Rebuild b(graph);
  b.run(graph.take_nodes(), [&](Node& node) {
    if (!op_as<op::ToFixed>(node.op)) return;
    const auto* given = node.inputs[0]->made_by<op::Input>();
    require(given != nullptr, "{} takes reals", node.name);
    op::Input input = *given;
    input.type.dtype = DType::i16;
    b.replace(node.output(), b.make(input));
  });
}

struct Ports final : Plan {
  void run(std::span<std::byte* const>, Conditions) const override { fail("an image does not run here"); }
};

/// Writes down tasks whose buffers have their places.
class Writer {
 public:
  Writer(Image& image, const Regions& regions) : image_(image), regions_(regions) {}

  /// The result has length 1 along the axes that are combined.
  void add(legato_step step, const Task& task, const Schedule& schedule) {
    const std::vector<View> views = joined(task.writes, task.reads);
    const std::size_t walked = step.kind == LEGATO_TABLE ? 2 : views.size();
    std::array<std::vector<Loop<LEGATO_OPERANDS>>, 2> loops;
    for (const int axis : views[0].order()) {
      Loop<LEGATO_OPERANDS> loop;
      for (std::size_t i = 0; i < walked; ++i) {
        loop.count = std::max(loop.count, views[i].extents[axis]);
        loop.stride.at(i) = views[i].extents[axis] == 1 ? 0 : views[i].strides[axis];
      }
      nest(loops.at(views[0].extents[axis] == 1 ? 1 : 0), loop);
    }
    if (step.kind == LEGATO_SUM && loops[1].empty()) loops[1].emplace_back();
    step.first_loop = narrow(std::ssize(image_.loops));
    step.outer_loops = narrow(std::ssize(loops[0]));
    step.inner_loops = narrow(std::ssize(loops[1]));
    for (const auto& loop : joined(loops[0], loops[1]))
      std::ranges::transform(loop.stride, image_.loops.emplace_back(legato_loop{narrow(loop.count)}).stride, narrow);
    for (std::size_t i = 0; i < views.size(); ++i) {
      const auto [region, start] = place_of(schedule.buffer(views[i]), schedule);
      step.region[i] = narrow(region);
      step.offset[i] = narrow(start + views[i].offset);
    }
    image_.steps.push_back(step);
  }

 private:
  static std::int32_t narrow(Index number) {
    require(std::abs(number) < 1 << 30, "it is too large for a machine of 32 bits");
    return static_cast<std::int32_t>(number);
  }

  std::pair<Index, Index> place_of(const Buffer& buffer, const Schedule& schedule) {
    const Index start = buffer.address.offset / static_cast<Index>(size_of(buffer.dtype));
    if (buffer.is_scratch()) return {Image::scratch, start};
    if (buffer.address.region == regions_.state(0)) return {Image::state, start};
    if (!buffer.is_constant()) return {Image::first_input + buffer.address.region - Regions::input(0), start};
    const Tensor& constant = schedule.constants[buffer.constant];
    const Index region = constant.dtype() == DType::i32   ? Image::words
                         : constant.dtype() == DType::i16 ? Image::halves
                                                          : Image::bytes;
    std::vector<std::int32_t>& all = image_.constants.at(region);
    const auto [entry, is_new] =
        starts_.try_emplace(hash_bytes({constant.data(), constant.bytes()}, region), std::ssize(all));
    if (is_new) std::ranges::copy(Elements<std::int32_t>(constant), std::back_inserter(all));
    return {region, entry->second};
  }

  Image& image_;
  Regions regions_;
  std::map<std::uint64_t, Index> starts_;
};

class Binder final : public ViewBinder {
 public:
  Binder(const Graph& graph, const BoundGraph& bound, const Epilogues& none, const Plan& plan, Image& image)
      : ViewBinder(graph, bound, none, plan, serial), writer_(image, plan.regions) {
    for (const BoundNode& node : bound.nodes()) bind_node(node.node, node.op);
    write_results();
    schedule_.remove_unread();
    schedule_.forward_writes();
    image.scratch_bytes = place_buffers(schedule_, plan.regions.count()).bytes;
    StepList unused;
    Encoder encoder(unused, schedule_);
    for (const Task& task : schedule_.tasks) {
      if (task.kind == Task::copy) writer_.add(step_of(LEGATO_COPY), task, schedule_);
      else task.encode(task, encoder);
    }
  }

 private:
  static legato_step step_of(int kind, const op::Saturating& limits = {}) {
    return {.kind = kind, .low = limits.low, .high = limits.high};
  }

  legato_step step_for(const Op& op) {
    if (op_as<op::FixedSum>(op))
      return step_of(node_->inputs.size() > op::FixedSum::c ? LEGATO_PAIRS : LEGATO_SUM, *op_as<op::Saturating>(op));
    if (const auto* table = op_as<op::FixedTable>(op)) {
      legato_step step = step_of(LEGATO_TABLE, *table);
      step.segments = static_cast<std::int32_t>(input(1).extents[0]);
      return step;
    }
    const auto* reduce = op_as<op::Reduce>(op);
    require(reduce || op_as<op::Cast>(op), "an image has no step for this {}", describe(op));
    return step_of(!reduce ? LEGATO_COPY : reduce->kind == op::Reduce::min ? LEGATO_SMALLEST : LEGATO_LARGEST);
  }

  bool bind_kernel(const Op& op) override {
    Task task{.writes = {schedule_.allocate(DType::i16, output_extents())}, .writes_any_rows = true};
    task.encode = [this, step = step_for(op)](const Task& self, Encoder&) { writer_.add(step, self, schedule_); };
    for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
      require(!input(i).pieces.empty(), "it combines no elements");
      task.reads.push_back(view(i));
    }
    return define(schedule_.add(std::move(task)).writes[0]);
  }

  Writer writer_;
};

}  // namespace

Image bind_image(Graph graph, Symbols& symbols, int inputs, Types states) {
  drop_reals(graph);
  add_stream_axis(graph, 1);
  graph.compute_constants();
  const BoundGraph bound(graph, symbols);
  Ports plan;
  plan.regions = {inputs, static_cast<int>(graph.outputs.size())};
  plan.set_states(states, types_for_one_stream(bound, graph.next_states));
  require(plan.state == plan.next_state, "an image's states cannot grow");

  Image image{.states = plan.state};
  for (const Type& type : types_for_one_stream(bound, graph.outputs)) image.outputs.push_back(type.extents());
  const Binder binder(graph, bound, Epilogues(), plan, image);
  return image;
}

}  // namespace legato::embedded
