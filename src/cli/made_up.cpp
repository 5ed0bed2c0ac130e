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

}  // namespace

/// An open first axis, which is usually the batch, is 1.
Extents MadeUpInputs::shape_with(const Port& input, Index length) const {
  Extents shape;
  const auto given = shapes_.find(input.name);
  for (const Axis& axis : input.shape.value()) {
    const Index size = given == shapes_.end() ? -1 : given->second.at(shape.size());
    shape.push_back(size >= 0 ? size : axis.size.value_or(shape.empty() && input.time_axis != 0 ? 1 : length));
  }
  return shape;
}

MadeUpInputs::MadeUpInputs(Program program, const std::vector<Array>& given, unsigned seed, Shapes shapes)
    : program_(std::move(program)), shapes_(std::move(shapes)), random_(seed) {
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
