#pragma once

#include <nanobind/nanobind.h>

#include <map>
#include <string>

namespace legato::python {

/// A file's text need not be UTF-8.
nanobind::dict text_by_name(const std::map<std::string, std::string>& entries);

/// Ports, models, their builder, and the options of `compile`.
void define_models(nanobind::module_& m);

}  // namespace legato::python
