// Seeded values for the inputs that have no file.
#pragma once

#include <random>

#include "feeds.hpp"

namespace legato::cli {

/// Fresh values for each call. Floats are from -1 to 1. Integers are all 1, which is valid as an index, a length and a
/// mask, where random ones are not. Open axes that `shapes` leaves get the first power of two that the program accepts.
class MadeUpInputs {
 public:
  MadeUpInputs(Program program, const std::vector<Array>& given, unsigned seed, Shapes shapes = {});

  std::vector<Array> added_to(std::vector<Array> feeds);

 private:
  Extents shape_with(const Port& input, Index length) const;

  Program program_;
  Shapes shapes_;
  std::mt19937 random_;
  Index length_ = 0;
};

}  // namespace legato::cli
