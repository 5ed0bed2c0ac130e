#pragma once

#include <nanobind/nanobind.h>

namespace legato::python {

/// Ports, models, their builder, and the options of `compile`.
void define_models(nanobind::module_& m);

}  // namespace legato::python
