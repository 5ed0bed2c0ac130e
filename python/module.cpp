#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <legato/quantize.hpp>

#include "gpu_arrays.hpp"
#include "models.hpp"

namespace legato::python {
namespace {

using namespace nb::literals;

std::optional<DType> declared_type(std::span<const Port> ports, std::string_view name, bool is_state = false) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end()
             ? std::nullopt
             : std::optional(found->scale && found->dtype == DType::i16 && is_state ? DType::f32 : found->dtype);
}

/// A program, with its outputs' names ready to be keys.
struct PyProgram {
  Program program;
  std::vector<nb::str> output_names, final_output_names;
  bool has_time_axis;
  std::optional<QuantizationReport> report;

  explicit PyProgram(Program compiled)
      : program(std::move(compiled)),
        has_time_axis(
            std::ranges::any_of(program.inputs(), [](const Port& port) { return port.time_axis.has_value(); })) {
    for (const Port& port : program.outputs()) output_names.emplace_back(port.name.data(), port.name.size());
    for (const Port& port : program.final_outputs())
      final_output_names.emplace_back(port.name.data(), port.name.size());
  }
};

struct PyStream {
  std::shared_ptr<const PyProgram> owner;
  Stream stream;
};

/// Lets Ctrl-C, or any signal whose handler raises, end a long call.
void heed_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Makes the outputs of one call, and lets other threads run while it computes.
class Results final : public OutputSink {
 public:
  /// With `as_lists`, each output is a list that gets an array for each stream. They go to the GPU of `on_gpu`.
  explicit Results(const std::vector<nb::str>& names, bool as_lists = false, const Program* on_gpu = nullptr)
      : names_(names), on_gpu_(on_gpu) {
    for (std::size_t i = 0; as_lists && i < names.size(); ++i) results_[names[i]] = lists_.emplace_back();
  }

  template <class Run>
  nb::dict of(const Run& run) {
    try {
      const Cancellation cancellation(heed_signals);
      run(*this);
    } catch (...) {
      lock();
      throw;
    }
    lock();
    return std::move(results_);
  }

  void* place(std::size_t output, DType dtype, std::span<const Index> shape) override {
    lock();
    const auto [array, data] = on_gpu_ ? new_gpu_array(*on_gpu_, dtype, shape) : new_array(dtype, shape);
    const nb::str& name = names_[output];
    if (!lists_.empty()) {
      lists_[output].append(array);
      return data;
    }
    if (results_.contains(name)) shadowed_.emplace_back(results_[name]);  // A file may list an output twice.
    results_[name] = array;
    return data;
  }
  void ready() override {
    if (unlocked_ == nullptr) unlocked_ = PyEval_SaveThread();
  }

 private:
  void lock() {
    if (unlocked_ != nullptr) PyEval_RestoreThread(std::exchange(unlocked_, nullptr));
  }
  const std::vector<nb::str>& names_;
  const Program* on_gpu_;
  std::vector<nb::list> lists_;
  std::vector<nb::object> shadowed_;
  nb::dict results_;
  PyThreadState* unlocked_ = nullptr;
};

/// Holds the inputs of one call.
class Feeds {
 public:
  Feeds(const PyProgram& owner, nb::handle feeds) : owner_(owner) {
    const std::vector<Port>& ports = owner.program.inputs();
    held_.reserve(ports.size());
    if (PyList_Check(feeds.ptr()) || PyTuple_Check(feeds.ptr())) {
      for (const nb::handle value : feeds) {
        const std::string_view name =
            ordered_.size() < ports.size() ? std::string_view(ports[ordered_.size()].name) : "?";
        ordered_.push_back(hold({}, value, name));
      }
      return;
    }
    if (!PyDict_Check(feeds.ptr()) && !nb::hasattr(feeds, "keys"))
      throw Error("the inputs must be a dict by name, or a list in the model's order");
    named_.reserve(ports.size());
    const auto by_name =
        nb::borrow<nb::dict>(PyDict_Check(feeds.ptr()) ? nb::borrow(feeds) : nb::handle(&PyDict_Type)(feeds));
    for (const auto [key, value] : by_name) {
      std::string_view name;
      if (!nb::try_cast(key, name))
        throw Error(std::string("the input name ") + nb::repr(key).c_str() + " is not a string");
      named_.push_back({name, hold(key, value, name)});
    }
  }

  Inputs inputs() const { return named_.empty() ? Inputs(ordered_) : Inputs(named_); }
  bool has_any_on_gpu() const { return !held_on_gpu_.empty(); }

 private:
  TensorView hold(nb::handle key, nb::handle value, std::string_view name) {
    if (is_on_gpu(value)) [[unlikely]]
      return held_on_gpu_.emplace_back(nb::borrow(key), GpuArray(value, owner_.program, name)).second.view();
    return held_.emplace_back(nb::borrow(key), Array(value, declared_type(owner_.program.inputs(), name), name))
        .second.view();
  }

  const PyProgram& owner_;
  std::vector<std::pair<nb::object, Array>> held_;
  std::vector<std::pair<nb::object, GpuArray>> held_on_gpu_;
  std::vector<TensorView> ordered_;
  std::vector<NamedInput> named_;
};

/// `run` takes the inputs and a sink.
template <class Run>
nb::dict call(const PyProgram& owner, nb::handle feeds, const Run& run, bool as_lists = false) {
  const Feeds held(owner, feeds);
  return Results(owner.output_names, as_lists, held.has_any_on_gpu() ? &owner.program : nullptr)
      .of([&](OutputSink& sink) { run(held.inputs(), sink); });
}

void define_stream(nb::module_& m) {
  nb::class_<PyStream>(m, "Stream")
      .def(
          "run",
          [](PyStream& self, nb::handle feeds) {
            return call(*self.owner, feeds,
                        [&](const Inputs& inputs, OutputSink& sink) { self.stream.run(inputs, sink); });
          },
          "inputs"_a)
      .def(
          "run_chunks",
          [](PyStream& self, nb::handle feeds) {
            return call(*self.owner, feeds,
                        [&](const Inputs& inputs, OutputSink& sink) { self.stream.run_chunks(inputs, sink); });
          },
          "inputs"_a)
      .def("finish",
           [](PyStream& self) {
             return Results(self.owner->final_output_names).of([&](OutputSink& sink) { self.stream.finish(sink); });
           })
      .def("snapshot",
           [](const PyStream& self) {
             const std::vector<std::byte> bytes = self.stream.snapshot();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_prop_ro("state", [](nb::handle self) { return nb::module_::import_("legato._states").attr("States")(self); })
      .def_prop_ro("raw_state",
                   [](nb::handle self) { return nb::module_::import_("legato._states").attr("States")(self, true); })
      .def(
          "reset",
          [](PyStream& self, std::optional<std::string_view> name) {
            name ? self.stream.reset(*name) : self.stream.reset();
          },
          "name"_a = nb::none())
      .def_prop_ro("program", [](const PyStream& self) { return std::const_pointer_cast<PyProgram>(self.owner); })
      .def("__reduce__",
           [](nb::handle self) {
             return nb::make_tuple(nb::module_::import_("legato._states").attr("restored"),
                                   nb::make_tuple(self.attr("program"), self.attr("snapshot")()));
           })
      .def("_names", [](const PyStream& self) { return self.stream.states(); })
      .def("_read",
           [](const PyStream& self, std::string_view name, bool is_raw) {
             return to_array(is_raw ? self.stream.raw_state(name) : self.stream.state(name));
           })
      .def("_write", [](PyStream& self, std::string_view name, nb::handle value) {
        if (is_on_gpu(value)) return self.stream.set_state(name, GpuArray(value, self.owner->program, name).view());
        self.stream.set_state(name, Array(value, declared_type(self.owner->program.states(), name, true), name).view());
      });
}

nb::dict run_streams(const PyProgram& self, const nb::iterable& streams, nb::handle feeds) {
  const nb::tuple held(streams);
  const nb::handle stream_type = nb::type<PyStream>();
  std::vector<Stream*> list;
  list.reserve(held.size());
  for (const nb::handle stream : held) {
    if (!stream.type().is(stream_type) || !nb::inst_ready(stream))
      throw Error("item " + std::to_string(list.size()) + " of the streams is not a Stream");
    list.push_back(&nb::inst_ptr<PyStream>(stream)->stream);
  }
  return call(
      self, feeds, [&](const Inputs& inputs, OutputSink& sink) { self.program.run_streams(list, inputs, sink); },
      self.has_time_axis);
}

PyStream new_stream(const std::shared_ptr<PyProgram>& self, nb::handle snapshot) {
  if (snapshot.is_none()) return {self, self->program.stream()};
  if (PyObject_CheckBuffer(snapshot.ptr()) == 0)
    throw Error(std::string("a snapshot is bytes, not ") + nb::inst_name(snapshot).c_str());
  const nb::bytes bytes(snapshot);
  return {self, self->program.stream({static_cast<const std::byte*>(bytes.data()), bytes.size()})};
}

template <class Work>
auto unlocked(const Work& work) {
  const Cancellation cancellation(heed_signals);
  const nb::gil_scoped_release released;
  return work();
}

void define_program(nb::module_& m) {
  nb::class_<PyProgram>(m, "Program")
      .def_prop_ro("inputs", [](const PyProgram& self) { return self.program.inputs(); })
      .def_prop_ro("outputs", [](const PyProgram& self) { return self.program.outputs(); })
      .def_prop_ro("states", [](const PyProgram& self) { return self.program.states(); })
      .def_prop_ro("device", [](const PyProgram& self) { return self.program.device(); })
      .def_prop_ro("final_outputs", [](const PyProgram& self) { return self.program.final_outputs(); })
      .def_prop_ro("saturations", [](const PyProgram& self) { return self.program.saturations(); })
      .def_ro("report", &PyProgram::report)
      .def_prop_ro("delay", [](const PyProgram& self) { return self.program.delay(); })
      .def_prop_ro("metadata", [](const PyProgram& self) { return text_by_name(self.program.metadata()); })
      .def(
          "save",
          [](const PyProgram& self, const std::filesystem::path& path, const std::optional<std::string>& target) {
            self.program.save(path, target.value_or(""));
          },
          "path"_a, "target"_a = nb::none(), nb::call_guard<nb::gil_scoped_release>())
      .def(
          "to_bytes",
          [](const PyProgram& self, const std::optional<std::string>& target) {
            const std::vector<std::byte> bytes = unlocked([&] { return self.program.to_bytes(target.value_or("")); });
            return nb::bytes(bytes.data(), bytes.size());
          },
          "target"_a = nb::none())
      .def(
          "plan",
          [](const PyProgram& self, nb::handle feeds) { return self.program.plan(Feeds(self, feeds).inputs()); },
          "inputs"_a)
      .def("__reduce__",
           [](nb::handle self) {
             return nb::make_tuple(nb::module_::import_("legato").attr("load_program"),
                                   nb::make_tuple(self.attr("to_bytes")()));
           })
      .def("stream", new_stream, "snapshot"_a = nb::none())
      .def(
          "run",
          [](const PyProgram& self, nb::handle feeds) {
            return call(self, feeds, [&](const Inputs& inputs, OutputSink& sink) { self.program.run(inputs, sink); });
          },
          "inputs"_a)
      .def(
          "run_async",
          [](nb::handle self, nb::handle feeds) {
            return nb::module_::import_("legato._requests").attr("submit")(self, feeds);
          },
          "inputs"_a)
      .def("run_streams", run_streams, "streams"_a, "inputs"_a);
  m.def("compile_model", [](const Model& model, const Options& options) {
    return PyProgram(unlocked([&] { return compile(model, options); }));
  });
  m.def(
      "load_program",
      [](const std::variant<nb::bytes, std::filesystem::path>& source, const std::optional<std::string>& device,
         std::optional<int> threads, const std::map<std::string, std::string>& device_options) {
        const LoadOptions options{device, threads, device_options};
        const auto* bytes = std::get_if<nb::bytes>(&source);
        const auto memory = bytes ? std::span(static_cast<const std::byte*>(bytes->data()), bytes->size())
                                  : std::span<const std::byte>();
        return PyProgram(unlocked(
            [&] { return bytes ? load_program(memory, options) : load_program(std::get<1>(source), options); }));
      },
      "source"_a, "device"_a.none(), "threads"_a.none(), "device_options"_a);
}

void define_quantization(nb::module_& m) {
  using Layer = QuantizationReport::Layer;
  nb::class_<QuantizationReport> report(m, "Report");
  nb::class_<Layer>(report, "Layer")
      .def_ro("name", &Layer::name)
      .def_ro("precision", &Layer::precision)
      .def_ro("errors", &Layer::errors)
      .def_ro("saturations", &Layer::saturations);
  report.def_ro("layers", &QuantizationReport::layers)
      .def_ro("error", &QuantizationReport::error)
      .def_ro("held_out_error", &QuantizationReport::held_out_error)
      .def_ro("drift", &QuantizationReport::drift)
      .def_ro("drift_steps", &QuantizationReport::drift_steps)
      .def("__str__", [](const QuantizationReport& self) { return to_string(self); });
  m.def("quantize", [](const Model& model, const Options& options, double max_error, const Progress& progress) {
    const Quantized quantized = unlocked([&] { return quantize(model, options, max_error, progress); });
    PyProgram program(quantized.program);
    program.report = quantized.report;
    return program;
  });
  nb::class_<EmbeddedImage>(m, "EmbeddedImage")
      .def_ro("files", &EmbeddedImage::files)
      .def_ro("flash_bytes", &EmbeddedImage::flash_bytes)
      .def_ro("state_bytes", &EmbeddedImage::state_bytes)
      .def_ro("scratch_bytes", &EmbeddedImage::scratch_bytes);
  m.def(
      "export_embedded",
      [](const PyProgram& self, const std::string& name, const Shapes& shapes) {
        return export_embedded(self.program, name, shapes);
      },
      "program"_a, "name"_a = "model", "shapes"_a = Shapes());
}

void define_plan(nb::module_& m) {
  nb::class_<PlanInfo> plan(m, "Plan");
  nb::class_<PlanInfo::Buffer>(plan, "Buffer")
      .def_ro("region", &PlanInfo::Buffer::region)
      .def_ro("offset", &PlanInfo::Buffer::offset)
      .def_ro("bytes", &PlanInfo::Buffer::bytes)
      .def_ro("first_step", &PlanInfo::Buffer::first_step)
      .def_ro("last_step", &PlanInfo::Buffer::last_step);
  nb::class_<PlanInfo::Step>(plan, "Step")
      .def_ro("node", &PlanInfo::Step::node)
      .def_ro("kernel", &PlanInfo::Step::kernel)
      .def_ro("multiply_adds", &PlanInfo::Step::multiply_adds)
      .def_ro("reads", &PlanInfo::Step::reads)
      .def_ro("writes", &PlanInfo::Step::writes);
  nb::class_<PlanInfo::Value>(plan, "Value")
      .def_ro("node", &PlanInfo::Value::node)
      .def_ro("operation", &PlanInfo::Value::operation)
      .def_prop_ro("dtype", [](const PlanInfo::Value& value) { return name_of(value.dtype); })
      .def_ro("shape", &PlanInfo::Value::shape)
      .def_ro("inputs", &PlanInfo::Value::inputs)
      .def_ro("buffers", &PlanInfo::Value::buffers)
      .def_ro("strides", &PlanInfo::Value::strides)
      .def_ro("view_of", &PlanInfo::Value::view_of);
  plan.def_ro("weight_bytes", &PlanInfo::weight_bytes)
      .def_ro("state_bytes", &PlanInfo::state_bytes)
      .def_ro("scratch_bytes", &PlanInfo::scratch_bytes)
      .def_ro("alive_bytes", &PlanInfo::alive_bytes)
      .def_ro("temporary_bytes", &PlanInfo::temporary_bytes)
      .def_ro("buffers", &PlanInfo::buffers)
      .def_ro("steps", &PlanInfo::steps)
      .def_ro("values", &PlanInfo::values);
}

void define_profiler(nb::module_& m) {
  nb::class_<StepProfile>(m, "StepProfile")
      .def_ro("node", &StepProfile::node)
      .def_ro("kernel", &StepProfile::kernel)
      .def_ro("seconds", &StepProfile::seconds)
      .def_ro("multiply_adds", &StepProfile::multiply_adds)
      .def_ro("bytes", &StepProfile::bytes)
      .def_ro("share_of_ceiling", &StepProfile::share_of_ceiling);
  nb::class_<Profiler>(m, "Profiler")
      .def(nb::init<>())
      .def("__enter__", [](nb::handle self) { return self; })
      .def("__exit__", [](const Profiler& self, const nb::args&) { self.stop(); })
      .def("stop", &Profiler::stop)
      .def_prop_ro("steps", &Profiler::steps)
      .def("trace", &Profiler::trace);
}

/// Names in a damaged file need not be UTF-8, and messages quote them.
void define_error(nb::module_& m) {
  const nb::object type = nb::steal(PyErr_NewException("legato.Error", PyExc_RuntimeError, nullptr));
  m.attr("Error") = type;
  const auto translate = [](const std::exception_ptr& thrown, void* python_type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
      PyErr_SetObject(static_cast<PyObject*>(python_type), text.ptr());
    }
  };
  nb::register_exception_translator(translate, type.ptr());
}

}  // namespace
}  // namespace legato::python

NB_MODULE(_core, m) {
  using namespace legato::python;
  import_numpy();
  define_error(m);
  define_models(m);
  define_stream(m);
  define_program(m);
  define_quantization(m);
  define_plan(m);
  define_profiler(m);
  m.attr("version") = legato::version();
  m.def("devices", legato::devices);
  m.def("device_options", legato::device_options, "device"_a);
  m.def("operators", legato::operators);
  m.def("cpu_targets", legato::cpu_targets);
  m.def("available_threads", legato::available_threads);
}
