// Many steps of one stream.
#include "runtime/scratch.hpp"

namespace legato::detail {
namespace {

/// Hands each step its part of outputs that have a first axis for the steps.
class Stacked final : public OutputSink {
 public:
  Stacked(OutputSink& whole, std::span<const Port> ports, Index count) : whole_(whole), ports_(ports), count_(count) {}

  void* place(std::size_t output, DType dtype, std::span<const Index> shape) override {
    const Extents own(shape.begin(), shape.end());
    if (output == next_.size()) {
      shapes_.push_back(own);
      next_.push_back(static_cast<std::byte*>(whole_.place(output, dtype, joined({count_}, own))));
      is_ready_ = false;
    }
    require(own == shapes_[output], "output '{}' has the shape {} for the first chunk, but {} for a later one",
            ports_[output].name, shapes_[output], own);
    return std::exchange(next_[output], next_[output] + TensorView(dtype, shape, nullptr).bytes());
  }
  void ready() override {
    if (!std::exchange(is_ready_, true)) whole_.ready();
  }

 private:
  OutputSink& whole_;
  std::span<const Port> ports_;
  Index count_;
  std::vector<Extents> shapes_;
  std::vector<std::byte*> next_;
  bool is_ready_ = false;
};

}  // namespace

void Scratch::run_one_by_one(StreamState& stream, std::span<const TensorView> inputs, Index count, OutputSink& sink) {
  place_inputs(stream.engine(), inputs, sink);
  std::vector<Tensor> copies;  // An early output may overwrite a late input.
  for (const TensorView& input : inputs) copies.push_back(copy_to_host(stream.engine().memory(), input));
  const std::vector<TensorView> views(copies.begin(), copies.end());
  Stacked outputs(sink, stream.engine().signature().outputs, count);
  for (Index i = 0; i < count; ++i) {
    Cancellation::check();
    outputs_.clear();
    const std::span<const TensorView> chunk = share_of(views, i);
    run_one(stream.engine(), prepare(stream, chunk), &stream, chunk, outputs);
  }
}

void Scratch::run_chunks(StreamState& stream, const Inputs& inputs, OutputSink& sink) {
  const Engine& engine = stream.engine();
  const Entry entry(*this, engine);
  require(!engine.timeline(), "the program has a time axis, so it takes many chunks as one long one");
  const std::span<const TensorView> tensors = in_order(engine, inputs);
  const Index count = tensors.empty() || tensors[0].shape.empty() ? 0 : tensors[0].shape[0];
  require(count > 0, "there are no chunks along the first axis of the inputs");
  require_stacked(engine, tensors, count, "chunks");

  const Claim claim(stream);
  const Binding& binding = prepare(stream, share_of(tensors, 0));
  bool are_alike = count > 1 && engine.outline().may_stage() && !binding.routine() &&
                   binding.plan().state == binding.plan().next_state;
  for (Index i = 1; are_alike && i < count; ++i) are_alike = binding.accepts({share_of(tensors, i)});

  std::optional<StreamState::Backup> backup;
  constexpr double kLongWork = 1e8;
  const auto is_long = [&] {
    return static_cast<double>(binding.plan().work) * static_cast<double>(count) > kLongWork;
  };
  if (!are_alike || binding.plan().may_fail || is_long()) backup = stream.back_up();
  try {
    if (!are_alike) return run_one_by_one(stream, tensors, count, sink);
    const ChunkPlan& plan = engine.chunk_plan(binding);
    place_outputs(binding, count, sink);
    place_inputs(engine, tensors, sink);
    std::vector<std::byte*> places = inputs_;
    for (const std::span<std::byte> output : outputs_) places.push_back(output.data());
    stream.adopt(plan.state());
    plan.run(places, count, stream.block().for_plan(), lane_, backup.has_value());
    stream.commit();
  } catch (...) {
    if (backup) stream.roll_back(std::move(*backup));
    throw;
  }
}

}  // namespace legato::detail
