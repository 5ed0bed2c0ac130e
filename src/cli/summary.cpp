#include "summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace legato::cli {
namespace {

constexpr Index most_values_listed = 10;

std::string values_of(const Tensor& tensor) {
  if (is_floating(tensor.dtype())) return fmt::format("{:.6g}", fmt::join(tensor.cast(DType::f64).as<double>(), " "));
  if (tensor.dtype() == DType::boolean) return fmt::format("{}", fmt::join(tensor.as<bool>(), " "));
  if (tensor.dtype() == DType::u64) return fmt::format("{}", fmt::join(tensor.as<std::uint64_t>(), " "));
  return fmt::format("{}", fmt::join(tensor.cast(DType::i64).as<std::int64_t>(), " "));
}

std::string statistics_of(const Tensor& tensor) {
  const Tensor values = tensor.cast(DType::f64);
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  double sum = 0;
  Index numbers = 0;
  for (const double value : values.as<double>()) {
    if (std::isnan(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    ++numbers;
  }
  if (numbers == 0) return "all NaN";
  std::string text = fmt::format("min {:.6g} mean {:.6g} max {:.6g}", least, sum / static_cast<double>(numbers), most);
  if (numbers < tensor.size()) text += fmt::format(" and {} NaN", tensor.size() - numbers);
  return text;
}

}  // namespace

bool is_floating(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f64 || dtype == DType::f16 || dtype == DType::bf16;
}

std::string summarize(const Tensor& tensor) {
  if (tensor.size() == 0) return "empty";
  return tensor.size() <= most_values_listed ? values_of(tensor) : statistics_of(tensor);
}

std::string format_bytes(Index bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  for (; size >= 999.5; size /= 1024) ++unit;
  return fmt::format("{:.3g} {}iB", size, *unit);
}

void print_rows(const Rows& rows, std::string_view indent) {
  std::size_t width = 0;
  for (const auto& [label, text] : rows) width = std::max(width, label.size());
  for (const auto& [label, text] : rows) fmt::print("{}{:{}}  {}\n", indent, label, width, text);
}

void warn_of_saturation(const Program& program) {
  for (const auto& [layer, count] : program.saturations())
    fmt::print(stderr, "legato: {} saturated {} time{}\n", layer, count, count == 1 ? "" : "s");
}

}  // namespace legato::cli
