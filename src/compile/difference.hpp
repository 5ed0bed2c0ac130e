// It needs only the public headers, so the command compares with it too.
#pragma once

#include <algorithm>
#include <cmath>
#include <legato/tensor.hpp>

namespace legato {

/// The relative L2 error of all the tensors added. Integers and special values must match exactly.
class Difference {
 public:
  void add(const Tensor& actual, const Tensor& expected) {
    count_ += expected.size();
    if (actual.shape() != expected.shape()) {
      squares_ = INFINITY;
      return;
    }
    if (expected.dtype() > DType::bf16) {
      if (!std::equal(actual.data(), actual.data() + actual.bytes(), expected.data())) squares_ = INFINITY;
      return;
    }
    const Tensor wide_actual = actual.cast(DType::f64);
    const Tensor wide_expected = expected.cast(DType::f64);
    auto next = wide_actual.as<double>().begin();
    for (const double wanted : wide_expected.as<double>()) {
      const double got = *next++;
      if (std::isfinite(wanted)) expected_squares_ += wanted * wanted;
      if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
      squares_ += std::isfinite(got - wanted) ? (got - wanted) * (got - wanted) : INFINITY;
    }
  }

  bool is_empty() const { return count_ == 0; }
  double relative() const { return squares_ == 0 ? 0 : std::sqrt(squares_ / expected_squares_); }

 private:
  Index count_ = 0;
  double squares_ = 0, expected_squares_ = 0;
};

}  // namespace legato
