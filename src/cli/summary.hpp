// Tensors and tables as text for people.
#pragma once

#include <legato/tensor.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace legato::cli {

bool is_floating(DType dtype);

/// The values if there are few, otherwise their minimum, mean and maximum.
std::string summarize(const Tensor& tensor);

/// Such as "1.25 MiB".
std::string format_bytes(Index bytes);

using Rows = std::vector<std::pair<std::string, std::string>>;

/// Prints two aligned columns.
void print_rows(const Rows& rows, std::string_view indent = "");

}  // namespace legato::cli
