// The public classes, as thin shells over the engine.
#include "runtime/fixed_states.hpp"
#include "runtime/scratch.hpp"
#include "runtime/snapshot.hpp"

namespace legato {
namespace {

using detail::Claim;
using detail::Scratch;

class FreshTensors final : public OutputSink {
 public:
  explicit FreshTensors(std::span<const Port> ports) : ports_(ports) {}

  void* place(std::size_t output, DType dtype, std::span<const Index> shape) override {
    entries_.push_back({ports_[output].name, Tensor(dtype, {shape.begin(), shape.end()})});
    return entries_.back().tensor.data();
  }
  Outputs take() { return Outputs(std::move(entries_)); }
  std::vector<Outputs> take_apart(std::size_t streams) {
    std::vector<Outputs> all;
    auto next = std::make_move_iterator(entries_.begin());
    for (; all.size() < streams; next += std::ssize(ports_))
      all.emplace_back(std::vector(next, next + std::ssize(ports_)));
    return all;
  }

 private:
  std::span<const Port> ports_;
  std::vector<Outputs::Entry> entries_;
};

void* checked_place(const OutputBuffer& buffer, const TensorView& result, std::string_view kind,
                    std::string_view name) {
  require(
      buffer.dtype == result.dtype && std::cmp_equal(buffer.size, result.size()) && (buffer.data || buffer.size == 0),
      "{} '{}' is {}, but its buffer holds {} elements of {}", kind, name, result, buffer.data ? buffer.size : 0,
      buffer.dtype);
  return buffer.data;
}

class CallersBuffers final : public OutputSink {
 public:
  CallersBuffers(std::span<const Port> ports, std::span<const OutputBuffer> buffers)
      : ports_(ports), buffers_(buffers) {
    if (buffers.size() != ports.size())
      fail("{} output buffers were given, but the outputs are {}", buffers.size(), list_names(ports));
  }

  void* place(std::size_t output, DType dtype, std::span<const Index> shape) override {
    return checked_place(buffers_[output], {dtype, shape, nullptr}, "output", ports_[output].name);
  }

 private:
  std::span<const Port> ports_;
  std::span<const OutputBuffer> buffers_;
};

template <class T>
T& alive(const std::unique_ptr<T>& pointer, std::string_view what) {
  require(pointer != nullptr, "the {} has been moved from", what);
  return *pointer;
}

std::size_t find_state(const detail::StreamState& stream, std::string_view name) {
  return find_port(stream.engine().signature().states, name, "state");
}

std::optional<float> scale_of(const detail::StreamState& stream, std::string_view name) {
  return stream.engine().signature().states[find_state(stream, name)].scale;
}

void require_one_length(const detail::Engine& engine) {
  require(engine.timeline() == nullptr, "the program has a time axis, so its streams run through run_streams_apart");
}

}  // namespace

std::string_view version() { return LEGATO_VERSION; }

const Tensor& Outputs::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  require(found != entries_.end(), "there is no output '{}'", name);
  return found->tensor;
}

const Tensor& Outputs::operator[](std::size_t index) const {
  require(index < size(), "there is no output {} among {}", index, size());
  return entries_[index].tensor;
}

Workspace::Workspace(std::unique_ptr<Scratch> scratch) : scratch_(std::move(scratch)) {}
Workspace::Workspace(Workspace&&) noexcept = default;
Workspace& Workspace::operator=(Workspace&&) noexcept = default;
Workspace::~Workspace() = default;

std::vector<std::string> Workspace::real_time_obstacles() const {
  return alive(scratch_, "workspace").real_time_obstacles();
}

Scratch& Workspace::or_this_threads(Workspace* workspace) {
  return workspace ? alive(workspace->scratch_, "workspace") : Scratch::of_this_thread();
}

Stream::Stream(std::unique_ptr<detail::StreamState> state) : state_(std::move(state)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

detail::StreamState& Stream::held() const { return alive(state_, "stream"); }

Outputs Stream::run(const Inputs& inputs) {
  FreshTensors outputs(held().engine().signature().outputs);
  run(inputs, outputs);
  return outputs.take();
}

void Stream::run(const Inputs& inputs, std::span<const OutputBuffer> outputs, Workspace* workspace) {
  CallersBuffers buffers(held().engine().signature().outputs, outputs);
  run(inputs, buffers, workspace);
}

void Stream::run(const Inputs& inputs, OutputSink& outputs, Workspace* workspace) {
  Workspace::or_this_threads(workspace).run(held().engine(), &held(), inputs, outputs);
}

Outputs Stream::run_chunks(const Inputs& inputs) {
  FreshTensors outputs(held().engine().signature().outputs);
  run_chunks(inputs, outputs);
  return outputs.take();
}

void Stream::run_chunks(const Inputs& inputs, OutputSink& outputs) {
  Scratch::of_this_thread().run_chunks(held(), inputs, outputs);
}

Outputs Stream::finish() {
  FreshTensors outputs(held().engine().signature().final_outputs);
  finish(outputs);
  return outputs.take();
}

void Stream::finish(OutputSink& outputs) { Scratch::of_this_thread().finish(held(), outputs); }

std::vector<std::byte> Stream::snapshot() const {
  const Claim claim(held());
  return take_snapshot(held());
}

std::vector<std::string> Stream::states() const {
  std::vector<std::string> names;
  for (const Port& port : held().engine().signature().states) names.push_back(port.name);
  return names;
}

Tensor Stream::state(std::string_view name) const {
  Tensor raw = raw_state(name);
  const std::optional<float> scale = scale_of(held(), name);
  if (!scale) return raw;
  Tensor reals(DType::f32, raw.shape());
  std::copy_n(raw.data(), raw.bytes(), reals.data());
  widen_in_place(reals.data(), reals.size(), *scale);
  return reals;
}

Tensor Stream::raw_state(std::string_view name) const {
  const Claim claim(held());
  return held().read(find_state(held(), name));
}

void Stream::read_state(std::string_view name, const OutputBuffer& buffer) const {
  const Claim claim(held());
  const std::size_t state = find_state(held(), name);
  const DeviceMemory* memory = held().engine().memory();
  const std::optional<float> scale = buffer.dtype == DType::f32 ? scale_of(held(), name) : std::nullopt;
  TensorView wanted = held().describe(state);
  if (scale) wanted.dtype = DType::f32;
  void* place = checked_place(buffer, wanted, "state", name);
  const auto read = [&](void* elements) {
    held().read(state, elements);
    if (scale) widen_in_place(elements, wanted.size(), *scale);
  };
  if (memory == nullptr) return read(place);
  Tensor value(wanted.dtype, {wanted.shape.begin(), wanted.shape.end()});
  read(value.data());
  copy_bytes(memory, place, value.data(), static_cast<Index>(value.bytes()));
}

void Stream::set_state(std::string_view name, const TensorView& value) {
  const Claim claim(held());
  const std::size_t state = find_state(held(), name);
  require(value.data != nullptr || value.size() == 0, "the value for state '{}' has no data", name);
  const std::optional<float> scale = scale_of(held(), name);
  if (!scale || value.dtype == DType::i16) return held().write(state, value);
  require(value.dtype == DType::f32, "state '{}' takes float32 or int16, not {}", name, value);
  held().write(state, within([&] { return fmt::format("state '{}'", name); },
                             [&] { return to_steps(copy_to_host(held().engine().memory(), value), *scale); }));
}

void Stream::reset(std::string_view name) {
  const Claim claim(held());
  held().reset(find_state(held(), name));
}

void Stream::reset() {
  const Claim claim(held());
  held().reset_from(0);
}

const std::vector<Port>& Program::inputs() const { return engine_->signature().inputs; }
const std::vector<Port>& Program::outputs() const { return engine_->signature().outputs; }
const std::vector<Port>& Program::states() const { return engine_->signature().states; }
const std::vector<Port>& Program::final_outputs() const { return engine_->signature().final_outputs; }
const std::map<std::string, std::optional<Tensor>>& Program::constants() const {
  return engine_->signature().constants;
}
Index Program::delay() const { return engine_->outline().delay; }
const std::map<std::string, std::string>& Program::metadata() const { return engine_->outline().metadata; }
std::string Program::device() const { return engine_->device().description(); }

std::map<std::string, Index> Program::saturations() const { return engine_->device().saturations.counts(); }

std::optional<int> Program::gpu() const {
  return engine_->memory() ? std::optional(engine_->memory()->number()) : std::nullopt;
}

std::shared_ptr<std::byte> Program::allocate_on_gpu(std::size_t bytes) const {
  require(engine_->memory() != nullptr, "the program runs on {}, not on a GPU", device());
  return engine_->memory()->allocate(static_cast<Index>(bytes));
}

Stream Program::stream() const { return Stream(std::make_unique<detail::StreamState>(engine_)); }

Stream Program::stream(std::span<const std::byte> snapshot) const {
  Stream restored = stream();
  restore_snapshot(restored.held(), snapshot);
  return restored;
}

Outputs Program::run(const Inputs& inputs) const {
  FreshTensors results(outputs());
  run(inputs, results);
  return results.take();
}

void Program::run(const Inputs& inputs, std::span<const OutputBuffer> outputs, Workspace* workspace) const {
  CallersBuffers buffers(this->outputs(), outputs);
  run(inputs, buffers, workspace);
}

void Program::run(const Inputs& inputs, OutputSink& outputs, Workspace* workspace) const {
  Workspace::or_this_threads(workspace).run(*engine_, nullptr, inputs, outputs);
}

std::vector<Outputs> Program::run_streams_apart(std::span<Stream* const> streams, const Inputs& inputs) const {
  require(engine_->timeline() != nullptr, "the program has no time axis, so its streams run through run_streams");
  FreshTensors results(outputs());
  run_streams(streams, inputs, results);
  return results.take_apart(streams.size());
}

Outputs Program::run_streams(std::span<Stream* const> streams, const Inputs& inputs) const {
  require_one_length(*engine_);
  FreshTensors results(outputs());
  run_streams(streams, inputs, results);
  return results.take();
}

void Program::run_streams(std::span<Stream* const> streams, const Inputs& inputs, OutputSink& outputs,
                          Workspace* workspace) const {
  Workspace::or_this_threads(workspace).run_streams(*engine_, streams, inputs, outputs);
}

void Program::run_streams(std::span<Stream* const> streams, const Inputs& inputs, std::span<const OutputBuffer> outputs,
                          Workspace* workspace) const {
  require_one_length(*engine_);
  CallersBuffers buffers(this->outputs(), outputs);
  run_streams(streams, inputs, buffers, workspace);
}

Workspace Program::workspace(const Shapes& shapes, Index streams) const {
  require(streams > 0, "a workspace cannot be for {} streams", streams);
  Shapes all = shapes;
  return Workspace(std::make_unique<Scratch>(engine_, engine_->inputs_of(all, "the workspace"), streams));
}

PlanInfo Program::plan(const Inputs& inputs) const { return Scratch::of_this_thread().describe(*engine_, inputs); }

}  // namespace legato
