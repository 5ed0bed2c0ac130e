#include "runtime/open_call.hpp"

namespace legato::detail {

void OpenCall::run(const Binding& binding, StreamState* stream, std::span<const TensorView> inputs) {
  std::vector<Tensor> arguments;
  for (const TensorView& input : inputs) {
    require(input.data != nullptr || input.size() == 0, "input {} has no data", arguments.size());
    // A result may be an input, whose memory the caller may offer for outputs.
    arguments.push_back(copy_to_host(memory_, input));
  }
  for (const StateLayout::Slot& slot : binding.state->slots) arguments.push_back(slot.read(stream->block().on_host()));
  Symbols symbols = signature_.read_inputs(inputs);
  signature_.read_states(binding.state->types(), symbols);

  streams_.push_back(stream);
  const std::vector<Tensor>& results =
      results_.emplace_back(binding.routine()->run(arguments, {symbols, arena_, threads_}));
  const std::size_t outputs = signature_.outputs.size();
  for (std::size_t i = 0; i < outputs; ++i) {
    require(results[i].shape() == results_.front()[i].shape(), "output '{}' is {} for stream 0 but {} for stream {}",
            signature_.outputs[i].name, results_.front()[i].view(), results[i].view(), results_.size() - 1);
  }
  for (std::size_t i = outputs; i < results.size(); ++i)
    require_next_state(signature_.states[i - outputs], results[i].shape());
}

void OpenCall::finish(OutputSink& sink, bool stacked) {
  const std::size_t outputs = signature_.outputs.size();
  for (std::size_t i = 0; i < outputs; ++i) {
    const Tensor& first = results_.front()[i];
    const Extents shape = stacked ? joined({std::ssize(results_)}, first.shape()) : first.shape();
    auto* place = static_cast<std::byte*>(sink.place(i, first.dtype(), shape));
    for (const std::vector<Tensor>& results : results_)
      copy_bytes(memory_, std::exchange(place, place + first.bytes()), results[i].data(),
                 static_cast<Index>(first.bytes()));
  }
  for (std::size_t s = 0; s < streams_.size(); ++s)
    if (streams_[s] != nullptr) streams_[s]->commit(std::span(results_[s]).subspan(outputs));
}

}  // namespace legato::detail
