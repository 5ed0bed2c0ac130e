#include "json.hpp"

#include <fmt/format.h>

#include <legato/quantize.hpp>
#include <nlohmann/json.hpp>

#include "summary.hpp"

using Tree = nlohmann::ordered_json;

// NOLINTBEGIN(misc-use-internal-linkage): the library finds these by their arguments' namespace
namespace legato {
namespace {

template <class T>
Tree nested(const T*& next, std::span<const Index> shape) {
  if (shape.empty()) return *next++;
  Tree list = Tree::array();
  for (Index i = 0; i < shape.front(); ++i) list.push_back(nested(next, shape.subspan(1)));
  return list;
}

template <class T>
Tree nested(const Tensor& tensor) {
  const T* next = tensor.as<T>().data();
  return nested(next, tensor.shape());
}

}  // namespace

void to_json(Tree& to, DType dtype) { to = name_of(dtype); }

void to_json(Tree& to, const Tensor& tensor) {
  if (cli::is_floating(tensor.dtype())) to = nested<double>(tensor.cast(DType::f64));
  else if (tensor.dtype() == DType::boolean) to = nested<bool>(tensor);
  else if (tensor.dtype() == DType::u64) to = nested<std::uint64_t>(tensor);
  else to = nested<std::int64_t>(tensor.cast(DType::i64));
}

void to_json(Tree& to, const Axis& axis) {
  if (axis.size) to = *axis.size;
  else if (!axis.name.empty()) to = axis.name;
}

#define LEGATO_MEMBERS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE
LEGATO_MEMBERS(Port, name, dtype, shape, time_axis, scale)
LEGATO_MEMBERS(StatePair, input, output)
LEGATO_MEMBERS(PlanInfo::Buffer, region, offset, bytes, first_step, last_step)
LEGATO_MEMBERS(PlanInfo::Step, node, kernel, reads, writes)
LEGATO_MEMBERS(PlanInfo::Value, node, operation, shape, inputs, buffers, strides, view_of)
LEGATO_MEMBERS(PlanInfo, weight_bytes, state_bytes, scratch_bytes, alive_bytes, temporary_bytes, buffers, steps, values)
LEGATO_MEMBERS(StepProfile, node, kernel, seconds, multiply_adds, bytes, share_of_ceiling)
LEGATO_MEMBERS(QuantizationReport::Layer, name, precision, errors, saturations)
LEGATO_MEMBERS(QuantizationReport, layers, error, held_out_error, drift, drift_steps)

}  // namespace legato
// NOLINTEND(misc-use-internal-linkage)

namespace legato::cli {

void to_json(Tree& to, const Json& from) { to = *from.object_; }

Json::Json() : object_(std::make_shared<Tree>(Tree::object())) {}

template <class T>
Json& Json::set(const std::string& key, const T& value) {
  (*object_)[key] = value;
  return *this;
}

template Json& Json::set(const std::string&, const bool&);
template Json& Json::set(const std::string&, const Index&);
template Json& Json::set(const std::string&, const double&);
template Json& Json::set(const std::string&, const std::string&);
template Json& Json::set(const std::string&, const Json&);
template Json& Json::set(const std::string&, const Tensor&);
template Json& Json::set(const std::string&, const PlanInfo&);
template Json& Json::set(const std::string&, const QuantizationReport&);
template Json& Json::set(const std::string&, const std::vector<std::string>&);
template Json& Json::set(const std::string&, const std::vector<Port>&);
template Json& Json::set(const std::string&, const std::vector<StatePair>&);
template Json& Json::set(const std::string&, const std::vector<StepProfile>&);
template Json& Json::set(const std::string&, const std::map<std::string, int>&);
template Json& Json::set(const std::string&, const std::map<std::string, std::string>&);

std::string Json::text() const { return object_->dump(-1, ' ', false, Tree::error_handler_t::replace); }

void Json::print() const { fmt::print("{}\n", text()); }

}  // namespace legato::cli
