#include <utility>

#include "c/shared.hpp"

using namespace legato;
using namespace legato::c;

struct legato_stream {
  Stream stream;
};

struct legato_tensors {
  explicit legato_tensors(const Outputs& outputs) : held(outputs) {
    for (const auto& [name, tensor] : held)
      views.push_back({static_cast<legato_dtype>(tensor.dtype()), static_cast<std::int32_t>(tensor.shape().size()),
                       tensor.shape().data(), tensor.data()});
  }

  Outputs held;
  std::vector<legato_tensor> views;
};

namespace {

static_assert(static_cast<int>(DType::boolean) == LEGATO_BOOL && static_cast<int>(DType::i8) == LEGATO_INT8);

struct Cancelled : std::exception {};

thread_local std::array<char, 4096> last_error{};  // Reporting must not need memory.

DType type_numbered(legato_dtype code) {
  require(code >= 0 && code <= LEGATO_BOOL, "there is no element type {}", code);
  return static_cast<DType>(code);
}

OutputBuffer buffer_of(const legato_buffer& buffer) {
  require(buffer.data != nullptr || buffer.elements == 0, "the data of a buffer is null");
  return {type_numbered(buffer.dtype), buffer.data, buffer.elements};
}

/// A call's arguments as C++ takes them. They keep their room from call to call.
struct Arguments {
  std::vector<TensorView> inputs;
  std::vector<OutputBuffer> outputs;
  std::vector<Stream*> streams;

  Arguments& take(const legato_tensor* tensors, std::size_t count, const legato_buffer* buffers = nullptr,
                  std::size_t buffer_count = 0) {
    inputs.clear();
    outputs.clear();
    for (const legato_tensor& tensor : array_of(tensors, count, "list of inputs")) inputs.push_back(view_of(tensor));
    for (const legato_buffer& buffer : array_of(buffers, buffer_count, "list of outputs"))
      outputs.push_back(buffer_of(buffer));
    return *this;
  }
};

}  // namespace

struct legato_workspace {
  Workspace workspace;
  Arguments arguments;
  std::vector<std::string> obstacles;
};

namespace {

Arguments& arguments_of(legato_workspace* workspace) {
  if (workspace != nullptr) return workspace->arguments;
  thread_local Arguments own;
  return own;
}

Workspace* inner(legato_workspace* workspace) { return workspace ? &workspace->workspace : nullptr; }
Outputs alone(Tensor tensor) { return Outputs({{"", std::move(tensor)}}); }

}  // namespace

legato_status c::report_failure() noexcept {
  const auto keep = [](legato_status status, const char* message) {
    *fmt::format_to_n(last_error.data(), last_error.size() - 1, "{}", message).out = 0;
    return status;
  };
  try {
    throw;
  } catch (const Cancelled&) {
    return keep(LEGATO_CANCELLED, "the call was cancelled");
  } catch (const std::bad_alloc&) {
    return keep(LEGATO_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return keep(LEGATO_FAILED, error.what());
  }
}

TensorView c::view_of(const legato_tensor& tensor, bool needs_data) {
  require(tensor.rank >= 0, "a tensor cannot have {} axes", tensor.rank);
  const TensorView view(type_numbered(tensor.dtype), array_of(tensor.shape, tensor.rank, "shape of a tensor"),
                        tensor.data);
  require(!needs_data || view.data != nullptr || view.size() == 0, "the data of {} is null", view);
  return view;
}

legato_program::legato_program(Program compiled) : program(std::move(compiled)) {
  for (std::size_t kind = 0;
       const auto* own : {&program.inputs(), &program.outputs(), &program.states(), &program.final_outputs()}) {
    for (const Port& port : *own) {
      Extents& shape = shapes.emplace_back();
      for (const Axis& axis : port.shape.value_or(std::vector<Axis>())) shape.push_back(axis.size.value_or(-1));
      ports.at(kind).push_back({port.name.c_str(), static_cast<legato_dtype>(port.dtype),
                                port.shape ? static_cast<std::int32_t>(shape.size()) : -1, shape.data()});
    }
    ++kind;
  }
}

const char* legato_version() { return LEGATO_VERSION; }
const char* legato_last_error() { return last_error.data(); }

void legato_set_cancellation(int (*should_stop)(void*), void* context) {
  thread_local std::optional<Cancellation> own;
  own.reset();
  if (should_stop == nullptr) return;
  own.emplace([should_stop, context] {
    if (should_stop(context) != 0) throw Cancelled();
  });
}

legato_status legato_program_load(const char* path, legato_program** program) {
  return created(program, [&] { return load_program(given(path, "path")); });
}

legato_status legato_program_load_bytes(const void* bytes, size_t size, legato_program** program) {
  return created(program, [&] { return load_program(bytes_of(bytes, size)); });
}

legato_status legato_program_save(const legato_program* program, const char* path, const char* target) {
  return guarded([&] { given(program, "program")->program.save(given(path, "path"), target ? target : ""); });
}

void legato_program_free(legato_program* program) { delete program; }

legato_status legato_program_ports(const legato_program* program, legato_port_kind kind, const legato_port** ports,
                                   size_t* count) {
  return guarded([&] {
    require(kind >= 0 && kind <= LEGATO_FINAL_OUTPUT, "there is no kind of port {}", kind);
    const std::vector<legato_port>& own = given(program, "program")->ports.at(kind);
    std::tie(*given(ports, "place for the ports"), *given(count, "place for the count")) =
        std::pair(own.data(), own.size());
  });
}

const char* legato_program_metadata(const legato_program* program, const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  for (const auto& [name, value] : program->program.metadata())
    if (name == key) return value.c_str();
  return nullptr;
}

legato_status legato_program_run(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                 legato_tensors** outputs) {
  return created(outputs, [&] {
    return given(program, "program")->program.run(arguments_of(nullptr).take(inputs, input_count).inputs);
  });
}

legato_status legato_program_run_into(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                      const legato_buffer* outputs, size_t output_count, legato_workspace* workspace) {
  return guarded([&] {
    const Arguments& own = arguments_of(workspace).take(inputs, input_count, outputs, output_count);
    given(program, "program")->program.run(own.inputs, own.outputs, inner(workspace));
  });
}

legato_status legato_program_run_streams(const legato_program* program, legato_stream* const* streams,
                                         size_t stream_count, const legato_tensor* inputs, size_t input_count,
                                         const legato_buffer* outputs, size_t output_count,
                                         legato_workspace* workspace) {
  return guarded([&] {
    Arguments& own = arguments_of(workspace).take(inputs, input_count, outputs, output_count);
    own.streams.clear();
    for (legato_stream* stream : array_of(streams, stream_count, "list of streams"))
      own.streams.push_back(&given(stream, "stream")->stream);
    given(program, "program")->program.run_streams(own.streams, own.inputs, own.outputs, inner(workspace));
  });
}

legato_status legato_workspace_new(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                   size_t streams, legato_workspace** workspace) {
  return created(workspace, [&] {
    const Program& own = given(program, "program")->program;
    require(input_count == own.inputs().size(), "the program has {} inputs, not {}", own.inputs().size(), input_count);
    Shapes shapes;
    for (std::size_t i = 0; const legato_tensor& input : array_of(inputs, input_count, "list of inputs")) {
      const std::span shape = view_of(input, false).shape;
      shapes[own.inputs()[i++].name].assign(shape.begin(), shape.end());
    }
    legato_workspace made{own.workspace(shapes, static_cast<Index>(streams))};
    made.arguments.inputs.reserve(input_count);
    made.arguments.outputs.reserve(own.outputs().size());
    made.arguments.streams.reserve(streams);
    made.obstacles = made.workspace.real_time_obstacles();
    return made;
  });
}

const char* legato_workspace_obstacle(const legato_workspace* workspace, size_t index) {
  return workspace && index < workspace->obstacles.size() ? workspace->obstacles[index].c_str() : nullptr;
}

void legato_workspace_free(legato_workspace* workspace) { delete workspace; }

legato_status legato_stream_new(const legato_program* program, legato_stream** stream) {
  return created(stream, [&] { return given(program, "program")->program.stream(); });
}

legato_status legato_stream_restore(const legato_program* program, const void* snapshot, size_t size,
                                    legato_stream** stream) {
  return created(stream, [&] { return given(program, "program")->program.stream(bytes_of(snapshot, size)); });
}

legato_status legato_stream_snapshot(const legato_stream* stream, legato_tensors** snapshot) {
  return created(snapshot, [&] {
    const std::vector<std::byte> bytes = given(stream, "stream")->stream.snapshot();
    return alone(Tensor(TensorView(DType::u8, std::array{std::ssize(bytes)}, bytes.data())));
  });
}

void legato_stream_free(legato_stream* stream) { delete stream; }

legato_status legato_stream_run(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                legato_tensors** outputs) {
  return created(outputs, [&] {
    return given(stream, "stream")->stream.run(arguments_of(nullptr).take(inputs, input_count).inputs);
  });
}

legato_status legato_stream_run_into(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                     const legato_buffer* outputs, size_t output_count, legato_workspace* workspace) {
  return guarded([&] {
    const Arguments& own = arguments_of(workspace).take(inputs, input_count, outputs, output_count);
    given(stream, "stream")->stream.run(own.inputs, own.outputs, inner(workspace));
  });
}

legato_status legato_stream_run_chunks(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                       legato_tensors** outputs) {
  return created(outputs, [&] {
    return given(stream, "stream")->stream.run_chunks(arguments_of(nullptr).take(inputs, input_count).inputs);
  });
}

legato_status legato_stream_finish(legato_stream* stream, legato_tensors** outputs) {
  return created(outputs, [&] { return given(stream, "stream")->stream.finish(); });
}

legato_status legato_stream_state(const legato_stream* stream, const char* name, legato_tensors** state) {
  return created(state, [&] { return alone(given(stream, "stream")->stream.state(given(name, "name"))); });
}

legato_status legato_stream_read_state(const legato_stream* stream, const char* name, const legato_buffer* buffer) {
  return guarded(
      [&] { given(stream, "stream")->stream.read_state(given(name, "name"), buffer_of(*given(buffer, "buffer"))); });
}

legato_status legato_stream_set_state(legato_stream* stream, const char* name, const legato_tensor* value) {
  return guarded(
      [&] { given(stream, "stream")->stream.set_state(given(name, "name"), view_of(*given(value, "value"))); });
}

legato_status legato_stream_reset(legato_stream* stream, const char* name) {
  return guarded([&] { name ? given(stream, "stream")->stream.reset(name) : given(stream, "stream")->stream.reset(); });
}

size_t legato_tensors_count(const legato_tensors* tensors) { return tensors ? tensors->views.size() : 0; }
const legato_tensor* legato_tensors_at(const legato_tensors* tensors, size_t index) {
  return index < legato_tensors_count(tensors) ? &tensors->views[index] : nullptr;
}
void legato_tensors_free(legato_tensors* tensors) { delete tensors; }
