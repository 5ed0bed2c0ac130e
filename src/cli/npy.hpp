// NumPy's .npy format.
#pragma once

#include <legato/tensor.hpp>
#include <string>
#include <string_view>

namespace legato::cli {

/// Reads either byte order and either axis order. Errors start with `origin`.
Tensor decode_npy(std::string_view bytes, std::string_view origin);

/// bfloat16, which NumPy lacks, is widened to float32.
std::string encode_npy(const Tensor& tensor);

}  // namespace legato::cli
