// Tensors and tables as text for people.
#pragma once

#include <legato/legato.hpp>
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

/// Names on standard error the layers of a fixed-point program that have saturated.
void warn_of_saturation(const Program& program);

}  // namespace legato::cli
