// Legato's C++ interface: load a Model, compile it to a Program, run that once or as Streams.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <initializer_list>
#include <legato/plan_info.hpp>
#include <legato/profiler.hpp>
#include <legato/tensor.hpp>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace legato {

namespace detail {
class Source;
class Engine;
class StreamState;
class Scratch;
}  // namespace detail

std::string_view version();

/// The devices that work on this machine, plug-ins included.
std::vector<std::string> devices();
/// The options that a device takes, each with what it does.
std::map<std::string, std::string> device_options(std::string_view device);

/// The ONNX operators that can be imported. Those outside the default domain have theirs in front.
std::vector<std::string> operators();

/// The instruction sets that the `cpu` device can use here, best first. It takes the first, or the
/// one that the environment variable LEGATO_CPU_TARGET names when a model is compiled.
std::vector<std::string> cpu_targets();

/// The cores that the affinity mask and the control group's quota leave to this process.
int available_threads();

/// One axis of an input, output or state.
struct Axis {
  std::optional<Index> size;  ///< Empty if the axis is open.
  std::string name;           ///< The file's name for an open axis, if it has one.
};

/// An input, output or state.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<Axis>> shape;  ///< Empty if even the rank is unknown.
  std::optional<int> time_axis{};          ///< Where it has one, in a program compiled with `Options::time_axis`.
  /// In a fixed-point program: the integer steps that make 1. Its states are of int16.
  std::optional<float> scale{};
};

/// A port's type and shape, such as "float32[batch, ?, 128]".
std::string to_string(const Port& port);

/// An input that holds the last value of an output.
struct StatePair {
  std::string input;
  std::string output;
};

struct NodeInfo {
  std::string name;  ///< Its first output's, if the file gives it none.
  std::string type;
  std::vector<std::string> inputs;
  std::vector<Port> outputs;  ///< One has no shape where that takes a call to tell, or the node cannot be read.
  std::map<std::string, std::vector<NodeInfo>> bodies;  ///< Of a loop or a branch.
};

using Shapes = std::map<std::string, Extents>;

/// A graph as its file describes it. It is immutable: each edit gives another, which shares the weights.
class Model {
 public:
  explicit Model(std::shared_ptr<const detail::Source> source) : source_(std::move(source)) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// Those that are part of the model. Each of its programs has them.
  const std::vector<Port>& states() const;
  /// ONNX's `metadata_props`, or an IR's `rt_info`.
  const std::map<std::string, std::string>& metadata() const;
  /// How often each operator occurs, under the file's names, branches included.
  std::map<std::string, int> operators() const;
  /// In running order.
  std::vector<NodeInfo> nodes() const;
  /// The named constants, those of loops and branches included. They must not be written to.
  std::map<std::string, Tensor> weights() const;
  /// The files that hold an ONNX model's external data.
  const std::vector<std::filesystem::path>& external_files() const;
  /// The pairs that `Options::auto_state` would use. Throws, listing the candidates, if in doubt.
  std::vector<StatePair> find_state() const;

  /// Each takes the place of one with the same name, type and shape.
  Model with_weights(const std::map<std::string, Tensor>& weights) const;
  /// Other shapes for inputs or states, in which -1 is an open axis.
  Model with_shapes(const Shapes& shapes) const;
  /// Any of its tensors as the outputs. A node's name stands for its first. A sequence comes out as an empty tensor.
  Model with_outputs(const std::vector<std::string>& tensors) const;
  Model with_state(const std::vector<StatePair>& pairs) const;

  const std::shared_ptr<const detail::Source>& source() const { return source_; }

 private:
  std::shared_ptr<const detail::Source> source_;
};

/// Reads an ONNX file, or OpenVINO IR. The weights of that are in the .bin file of the same name, unless another is
/// given.
Model load(const std::filesystem::path& path, const std::optional<std::filesystem::path>& weights = {});
/// Reads either from memory, which it copies.
Model load(std::span<const std::byte> bytes, std::span<const std::byte> weights = {});
/// Like `load`, but it does without an IR's weights, so the model may only be looked at.
Model load_structure(const std::filesystem::path& path);

/// How the caller holds an input or output, where that differs from the model.
struct Format {
  std::optional<DType> dtype{};
  /// A letter for each axis, such as "NHWC". The model's is NC, NCW, NCHW or NCDHW unless it is given.
  std::string layout{}, model_layout{};
  /// The model gets (input - mean) / scale. Each has one number, or one for each channel.
  std::vector<float> mean{}, scale{};
};

/// The inputs of one call.
using Sample = std::map<std::string, Tensor>;

/// For the precision "fixed". What is not given here comes from the samples.
struct FixedOptions {
  std::map<std::string, double> input_scales{};  ///< The steps that make 1.
  std::map<std::string, double> state_ranges{};  ///< The largest magnitude that each must hold.
  int weight_bits = 16;                          ///< Or 8.
  double table_error = 1e-4;                     ///< Of an activation's table, as a share of the function's range.
  int table_segments = 128;

  bool operator==(const FixedOptions&) const = default;
};

struct Options {
  std::string device = "cpu";
  /// The most threads that one call may use; 0 leaves the choice to Legato.
  int threads = 0;
  /// Or "bf16", "int16" or "int8" on the `cpu` device: the narrowest that a layer may multiply in. Or "fixed" on any.
  std::string precision = "f32";
  /// Shapes of inputs and states. An axis of -1, like an input left out, stays as the file has it.
  Shapes shapes{};
  /// Inputs fixed at compile time. Values are converted to the input's type where that is exact.
  std::map<std::string, Tensor> constants{};
  /// Inputs and outputs that become states, each named after its input.
  std::vector<StatePair> state{};
  /// Find the pairs by name, shape and data flow instead.
  bool auto_state = false;
  /// Makes a model for whole sequences take chunks of any length, along these axes of these inputs.
  std::map<std::string, int> time_axis{};
  /// By the name of an input or output. `shapes` and `time_axis` then count the caller's axes.
  std::map<std::string, Format> formats{};
  /// See `device_options`.
  std::map<std::string, std::string> device_options{};
  /// "f16" rounds the weights of layers to that, unless they are out of its range. Sums stay in f32.
  std::string weights = "f32";
  /// Consecutive calls of one stream, from which a fixed-point program takes its scales.
  std::vector<Sample> samples{};
  FixedOptions fixed{};
};

struct NamedInput {
  std::string_view name;
  TensorView tensor;
};

/// The inputs of one call, by name or in the program's order. It owns nothing.
class Inputs {
 public:
  // NOLINTBEGIN(google-explicit-constructor): each form is meant to be passed as it is
  Inputs(std::span<const TensorView> ordered) : ordered_(ordered) {}
  Inputs(std::span<const NamedInput> named) : named_(named) {}
  Inputs(const std::vector<TensorView>& ordered) : ordered_(ordered) {}
  Inputs(const std::vector<NamedInput>& named) : named_(named) {}
  Inputs(std::initializer_list<TensorView> ordered) : ordered_(ordered) {}
  Inputs(std::initializer_list<NamedInput> named) : named_(named) {}
  // NOLINTEND(google-explicit-constructor)

  std::span<const TensorView> ordered() const { return ordered_; }
  std::span<const NamedInput> named() const { return named_; }

 private:
  std::span<const TensorView> ordered_;
  std::span<const NamedInput> named_;
};

/// Fresh results, by name or in the program's order.
class Outputs {
 public:
  struct Entry {
    std::string name;
    Tensor tensor;
  };

  explicit Outputs(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  const Tensor& operator[](std::string_view name) const;
  const Tensor& operator[](std::size_t index) const;
  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

/// Says where each output goes. It is asked in order: before the computation, or after it if tensor
/// data decides the shapes. Its numbers are those of `Program::outputs`, or at a finish of `Program::final_outputs`.
class OutputSink {
 public:
  virtual ~OutputSink() = default;
  virtual void* place(std::size_t output, DType dtype, std::span<const Index> shape) = 0;
  /// Called when the computation starts.
  virtual void ready() {}
};

/// While it lives, long work on this thread calls `poll` between its steps, at most 20 times a second. If that throws,
/// the work ends with its exception, and states are as they were. One step of many streams may run to its end.
class Cancellation {
 public:
  explicit Cancellation(std::function<void()> poll);
  ~Cancellation();
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;

  /// Whether this thread has one.
  static bool is_watching();
  /// Calls the newest one's function, if that is due.
  static void check();

 private:
  std::function<void()> poll_;
  Cancellation* outer_;
  std::chrono::steady_clock::time_point due_{};
};

/// Scratch memory and bound plans for one call at a time. Calls without one use their thread's.
/// Calls with one stay on the caller's thread.
class Workspace {
 public:
  Workspace(Workspace&&) noexcept;
  Workspace& operator=(Workspace&&) noexcept;
  ~Workspace();

  /// What in the program allocates or takes a lock in calls of the expected shapes. If there is nothing,
  /// steps, resets and access to states are safe on an audio thread, for streams made after the workspace.
  std::vector<std::string> real_time_obstacles() const;

 private:
  friend class Program;
  friend class Stream;
  explicit Workspace(std::unique_ptr<detail::Scratch> scratch);
  static detail::Scratch& or_this_threads(Workspace* workspace);
  std::unique_ptr<detail::Scratch> scratch_;
};

/// One running instance of a program: its states and nothing else. One thread uses it at a time.
/// A call that throws leaves the states as they were.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  Outputs run(const Inputs& inputs);
  /// Writes into one buffer per output, each of exactly that output's type and size.
  void run(const Inputs& inputs, std::span<const OutputBuffer> outputs, Workspace* workspace = nullptr);
  void run(const Inputs& inputs, OutputSink& outputs, Workspace* workspace = nullptr);

  /// Takes consecutive steps in one call, sooner than one by one. Axis 0 of every input and output is the step.
  Outputs run_chunks(const Inputs& inputs);
  void run_chunks(const Inputs& inputs, OutputSink& outputs);

  /// Ends a sequence of a program with a time axis, and starts the next. It gives what look-ahead held
  /// back, and the outputs that describe the sequence's end. Other programs have none of those.
  Outputs finish();
  void finish(OutputSink& outputs);

  /// Bytes from which `Program::stream` carries on exactly, in any process.
  std::vector<std::byte> snapshot() const;

  /// The names of the states.
  std::vector<std::string> states() const;
  /// A copy of a state, in the model's own layout. One of fixed point comes as f32, through its scale.
  Tensor state(std::string_view name) const;
  /// Likewise, but as it is held.
  Tensor raw_state(std::string_view name) const;
  /// Either of those, into a buffer of exactly its type and size.
  void read_state(std::string_view name, const OutputBuffer& buffer) const;
  /// Takes a tensor of the state's shape, or a flat one of the same length. One of fixed point takes int16, or f32 that
  /// would not saturate.
  void set_state(std::string_view name, const TensorView& value);
  void reset(std::string_view name);
  void reset();

 private:
  friend class Program;
  friend class detail::Scratch;
  explicit Stream(std::unique_ptr<detail::StreamState> state);
  detail::StreamState& held() const;
  std::unique_ptr<detail::StreamState> state_;
};

/// A model compiled for one device. It is immutable, cheap to copy, and shared by any threads.
class Program {
 public:
  explicit Program(std::shared_ptr<const detail::Engine> engine) : engine_(std::move(engine)) {}

  /// What a call takes and gives: the model's ports, less constants and states.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::vector<Port>& states() const;
  /// What `Stream::finish` gives. With a time axis, `outputs` has only those of them that run along time.
  const std::vector<Port>& final_outputs() const;
  /// The input frames that go in before every output has begun, in a program with a time axis.
  Index delay() const;
  /// The inputs that were fixed when compiling, with the values of those of up to 32 elements.
  const std::map<std::string, std::optional<Tensor>>& constants() const;
  /// The model's.
  const std::map<std::string, std::string>& metadata() const;
  /// The device and what it runs on, such as "cpu (avx512)".
  std::string device() const;
  /// How many values each layer of a fixed-point program has saturated, in all calls so far. Those with none are left
  /// out.
  std::map<std::string, Index> saturations() const;
  /// The number of the GPU that it runs on, if any. Dense inputs and output buffers may then be in that one's memory.
  std::optional<int> gpu() const;
  std::shared_ptr<std::byte> allocate_on_gpu(std::size_t bytes) const;

  Stream stream() const;
  /// Throws unless the snapshot is whole, and is of the same model with the same constants, states and time axes.
  Stream stream(std::span<const std::byte> snapshot) const;

  /// Runs a program that has no state.
  Outputs run(const Inputs& inputs) const;
  void run(const Inputs& inputs, std::span<const OutputBuffer> outputs, Workspace* workspace = nullptr) const;
  void run(const Inputs& inputs, OutputSink& outputs, Workspace* workspace = nullptr) const;

  /// Copies the inputs, and runs on another thread. Many such requests at once take a core each.
  std::future<Outputs> run_async(const Inputs& inputs) const;
  /// Likewise, and then calls `done` on that thread, with a future that is ready. It must not throw.
  void run_async(const Inputs& inputs, std::function<void(std::future<Outputs>)> done) const;

  /// Advances each of the streams by one step. Axis 0 of every input and output is the stream.
  Outputs run_streams(std::span<Stream* const> streams, const Inputs& inputs) const;
  /// With a time axis, streams of different ages give different lengths, so each has outputs of its own.
  std::vector<Outputs> run_streams_apart(std::span<Stream* const> streams, const Inputs& inputs) const;
  /// Like the first, into one buffer per output.
  void run_streams(std::span<Stream* const> streams, const Inputs& inputs, std::span<const OutputBuffer> outputs,
                   Workspace* workspace = nullptr) const;
  /// Either of those. With a time axis, the sink is asked for all outputs of one stream after another.
  void run_streams(std::span<Stream* const> streams, const Inputs& inputs, OutputSink& outputs,
                   Workspace* workspace = nullptr) const;

  /// Binds the plans for calls with these input shapes (fixed ones may be left out) and up to this
  /// many streams, and touches the memory that they need.
  Workspace workspace(const Shapes& shapes = {}, Index streams = 1) const;

  /// What a new stream's call with these inputs would do, and in which memory. With a time axis, it is a later call.
  PlanInfo plan(const Inputs& inputs) const;

  /// Writes a compiled file, whole or not at all. It runs on any machine, and starts soonest on this kind or else on
  /// `target`, such as "avx2".
  void save(const std::filesystem::path& path, std::string_view target = {}) const;
  std::vector<std::byte> to_bytes(std::string_view target = {}) const;

  const detail::Engine& engine() const { return *engine_; }

 private:
  std::shared_ptr<const detail::Engine> engine_;
};

/// What to change of the options that a program was compiled with.
struct LoadOptions {
  std::optional<std::string> device{};  ///< Another one computes in f32, unless the program is of fixed point.
  std::optional<int> threads{};
  std::map<std::string, std::string> device_options{};
};

/// Maps a compiled file. While the program lives, the file may be replaced or deleted, but not written to.
Program load_program(const std::filesystem::path& path, const LoadOptions& options = {});
/// Reads one from memory, which it copies.
Program load_program(std::span<const std::byte> bytes, const LoadOptions& options = {});
/// Likewise without a copy. The bytes must start at a multiple of 64, and outlive the program and its streams.
Program load_program_in_place(std::span<const std::byte> bytes, const LoadOptions& options = {});
/// Whether a file is named or begins as compiled files are.
bool is_compiled_file(const std::filesystem::path& path);

Program compile(const Model& model, const Options& options = {});

/// The nodes that the device cannot run, each with the reason. `compile` refuses the model unless there are none.
std::map<std::string, std::string> unsupported_nodes(const Model& model, const Options& options = {});

}  // namespace legato
#pragma GCC visibility pop
