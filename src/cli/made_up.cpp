#include "made_up.hpp"

#include <algorithm>

#include "errors.hpp"
#include "summary.hpp"
#include "waveform.hpp"

namespace legato::cli {

namespace {

Tensor made_up_values(const Port& input, const Extents& shape, std::mt19937& random) {
  Tensor tensor(DType::f32, shape);
  if (is_floating(input.dtype)) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::ranges::generate(tensor.as<float>(), [&] { return uniform(random); });
  } else {
    std::ranges::fill(tensor.as<float>(), is_sample_rate(input) ? float{default_sample_rate} : 1.0F);
  }
  return tensor.cast(input.dtype);
}

/// An open first axis, which is usually the batch, is 1.
Extents shape_with(const Port& input, Index length) {
  Extents shape;
  const std::vector<Axis> axes = input.shape.value_or(std::vector<Axis>());
  for (const Axis& axis : axes) shape.push_back(axis.size.value_or(shape.empty() ? 1 : length));
  return shape;
}

}  // namespace

MadeUpInputs::MadeUpInputs(Program program, const std::vector<Array>& given, unsigned seed)
    : program_(std::move(program)), random_(seed) {
  const auto is_sized_here = [&](const Port& input) {
    return shape_with(input, 1) != shape_with(input, 2) && std::ranges::count(given, input.name, &Array::name) == 0;
  };
  if (std::ranges::none_of(program_.inputs(), is_sized_here)) return;

  // A stream is fed little at a time, and a cache that grows would make long steps slow.
  constexpr Index longest = 1 << 16;
  std::string first_problem;
  for (length_ = program_.states().empty() ? 32 : 1; length_ <= longest; length_ *= 2) {
    const auto is_huge = [&](const Port& input) {
      return TensorView(input.dtype, shape_with(input, length_), nullptr).size() > longest * 64;
    };
    if (!first_problem.empty() && std::ranges::any_of(program_.inputs(), is_huge)) break;
    try {
      Stream stream = program_.stream();
      stream.run(connect(added_to(given), stream));
      return;
    } catch (const Error& error) {
      if (first_problem.empty()) first_problem = error.what();
    }
  }
  fail("found no sizes for the open axes that the model accepts; give them with --shape. The first try failed {}",
       first_problem);
}

std::vector<Array> MadeUpInputs::added_to(std::vector<Array> feeds) {
  for (const Port& input : program_.inputs()) {
    if (std::ranges::count(feeds, input.name, &Array::name) == 0) {
      feeds.push_back({input.name, made_up_values(input, shape_with(input, length_), random_)});
    }
  }
  return feeds;
}

}  // namespace legato::cli
