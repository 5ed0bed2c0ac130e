// Between a tensor as the caller holds it and as the model does. The conversions become nodes, which devices fold into
// their neighbours.
#pragma once

#include <legato/legato.hpp>

#include "graph/builder.hpp"

namespace legato {

/// One of the model's ports as the caller sees it.
Port as_held(Port port, const Format& format);
Value* to_model(Builder& b, Value* held, DType dtype, const Format& format);
Value* from_model(Builder& b, Value* result, const Format& format);

}  // namespace legato
