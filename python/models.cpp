#include "models.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <legato/builder.hpp>

#include "arrays.hpp"

namespace legato::python {
namespace {

using namespace nb::literals;
using Pairs = std::map<std::string, std::string>;
using Arrays = std::map<std::string, nb::object>;
using GivenShapes = std::map<std::string, std::vector<std::optional<Index>>>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

nb::object shape_of(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list axes;
  for (const Axis& axis : *port.shape) {
    if (axis.size) axes.append(*axis.size);
    else axes.append(axis.name.empty() ? std::nullopt : std::optional(axis.name));
  }
  return nb::tuple(axes);
}

DType dtype_named(std::string_view name) {
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code)
    if (name_of(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  throw Error("there is no element type '" + std::string(name) + "'");
}

std::map<std::string, Tensor> tensors_of(const Arrays& arrays) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, value] : arrays) tensors[name] = Tensor(Array(value, {}, name).view());
  return tensors;
}

/// In the dict's order.
std::vector<StatePair> pairs_of(const nb::dict& pairs) {
  std::vector<StatePair> list;
  for (const auto [input, output] : pairs) list.push_back({nb::str(input).c_str(), nb::str(output).c_str()});
  return list;
}

Shapes shapes_of(const GivenShapes& given) {
  Shapes shapes;
  for (const auto& [name, sizes] : given) {
    Extents& shape = shapes[name];
    for (const auto size : sizes) shape.push_back(size.value_or(-1));
  }
  return shapes;
}

void define_model(nb::module_& m) {
  nb::class_<Port>(m, "Port")
      .def_ro("name", &Port::name)
      .def_prop_ro("dtype", [](const Port& port) { return name_of(port.dtype); })
      .def_prop_ro("shape", shape_of)
      .def_ro("time_axis", &Port::time_axis)
      .def_ro("scale", &Port::scale)
      .def("__repr__", [](const Port& port) { return "<Port '" + port.name + "' " + to_string(port) + ">"; });

  nb::class_<NodeInfo>(m, "Node")
      .def_ro("name", &NodeInfo::name)
      .def_ro("type", &NodeInfo::type)
      .def_ro("inputs", &NodeInfo::inputs)
      .def_ro("outputs", &NodeInfo::outputs)
      .def_ro("bodies", &NodeInfo::bodies)
      .def("__repr__", [](const NodeInfo& node) { return "<Node '" + node.name + "' " + node.type + ">"; });

  nb::class_<Model>(m, "Model")
      .def_prop_ro("metadata", [](const Model& model) { return text_by_name(model.metadata()); })
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("states", &Model::states, nb::rv_policy::copy)
      .def_prop_ro("operators", &Model::operators)
      .def_prop_ro(
          "nodes", [](const Model& model) { return model.nodes(); }, nb::rv_policy::move)
      .def_prop_ro("weights",
                   [](const Model& model) {
                     nb::dict arrays;
                     for (const auto& [name, tensor] : model.weights()) arrays[name.c_str()] = to_array(tensor);
                     return arrays;
                   })
      .def("find_state",
           [](const Model& model) {
             nb::dict pairs;
             for (const StatePair& pair : model.find_state()) pairs[pair.input.c_str()] = pair.output;
             return pairs;
           })
      .def(
          "with_weights",
          [](const Model& model, const Arrays& weights) { return model.with_weights(tensors_of(weights)); },
          "weights"_a)
      .def(
          "with_shapes",
          [](const Model& model, const GivenShapes& shapes) { return model.with_shapes(shapes_of(shapes)); },
          "shapes"_a)
      .def("with_outputs", &Model::with_outputs, "tensors"_a)
      .def(
          "with_state", [](const Model& model, const nb::dict& pairs) { return model.with_state(pairs_of(pairs)); },
          "pairs"_a);

  m.def("load_file", nb::overload_cast<const std::filesystem::path&, const std::optional<std::filesystem::path>&>(load),
        "path"_a, "weights"_a.none(), Unlocked());
  m.def("load_bytes", [](const nb::bytes& model, const nb::bytes& weights) {
    const auto view = [](const nb::bytes& bytes) {
      return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
    };
    const std::pair views(view(model), view(weights));
    const nb::gil_scoped_release unlocked;
    return load(views.first, views.second);
  });
}

void define_builder(nb::module_& m) {
  nb::class_<ModelBuilder>(m, "Builder")
      .def(nb::init<int>())
      .def_static("operators", &ModelBuilder::operators)
      .def("input", [](ModelBuilder& b, const std::string& name, std::string_view dtype,
                       const Extents& shape) { return b.input(name, dtype_named(dtype), shape); })
      .def("constant", [](ModelBuilder& b, nb::handle value,
                          const std::string& name) { return b.constant(Array(value, {}, name).view(), name); })
      .def("node",
           [](ModelBuilder& b, const std::string& type, const std::vector<Port>& inputs, const Pairs& texts,
              const std::map<std::string, Model>& bodies, const std::string& name) {
             ModelBuilder::Attributes attributes(texts.begin(), texts.end());
             attributes.insert(bodies.begin(), bodies.end());
             return b.node(type, inputs, attributes, name);
           })
      .def("read_state", &ModelBuilder::read_state)
      .def("assign_state", &ModelBuilder::assign_state)
      .def("model", &ModelBuilder::model);
}

void define_options(nb::module_& m) {
  nb::class_<FixedOptions>(m, "FixedOptions")
      .def_rw("input_scales", &FixedOptions::input_scales)
      .def_rw("state_ranges", &FixedOptions::state_ranges)
      .def_rw("weight_bits", &FixedOptions::weight_bits)
      .def_rw("table_error", &FixedOptions::table_error)
      .def_rw("table_segments", &FixedOptions::table_segments);
  nb::class_<Options>(m, "Options")
      .def("__init__",
           [](Options* self, const std::string& device, int threads, const std::string& precision,
              const GivenShapes& shapes, const Arrays& constants, const nb::dict& state, bool auto_state,
              const std::map<std::string, int>& time_axis, const Pairs& device_options, const std::string& weights) {
             new (self) Options{device,
                                threads,
                                precision,
                                shapes_of(shapes),
                                tensors_of(constants),
                                pairs_of(state),
                                auto_state,
                                time_axis,
                                {},
                                device_options,
                                weights};
           })
      .def("add_sample", [](Options& options, const Arrays& sample) { options.samples.push_back(tensors_of(sample)); })
      .def_prop_ro("fixed", [](Options& options) -> FixedOptions& { return options.fixed; })
      .def(
          "add_format",
          [](Options& options, const std::string& name, std::optional<std::string_view> dtype,
             const std::string& layout, const std::string& model_layout, const std::vector<float>& mean,
             const std::vector<float>& scale) {
            options.formats[name] = {dtype ? std::optional(dtype_named(*dtype)) : std::nullopt, layout, model_layout,
                                     mean, scale};
          },
          "name"_a, "dtype"_a.none(), "layout"_a, "model_layout"_a, "mean"_a, "scale"_a);
  m.def("unsupported_nodes", unsupported_nodes, Unlocked());
}

}  // namespace

nb::dict text_by_name(const std::map<std::string, std::string>& entries) {
  const auto text = [](const std::string& bytes) {
    return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
  };
  nb::dict result;
  for (const auto& [name, value] : entries) result[text(name)] = text(value);
  return result;
}

void define_models(nb::module_& m) {
  define_model(m);
  define_builder(m);
  define_options(m);
}

}  // namespace legato::python
