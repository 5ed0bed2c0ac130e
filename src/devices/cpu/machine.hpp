// What the choice of kernels rests on. Costs are in the time of one multiply-add at a core's full rate.
#pragma once

#include <cmath>
#include <string_view>

#include "devices/cpu/kernels/params.hpp"

namespace legato::cpu {

struct Machine {
  enum Algorithms : std::uint8_t {
    plain,    ///< Every product is its terms, summed in order.
    fastest,  ///< Also Winograd's convolutions and crossed products, where they pay.
    eager,    ///< Those wherever they can be used, and bands as if the caches were tiny.
  };

  /// This one, with the value of the option "algorithms".
  Machine(const Kernels& chosen, std::string_view wanted);

  const Kernels& kernels;
  Algorithms algorithms;
  Index own_cache, shared_cache;  ///< The bytes of the second and third levels.
  bool adds_beside_multiplies;
  bool keeps_weights_small = false;  ///< Winograd's are up to four times as many, and need f32.

  /// Of reading a byte from the shared cache and from main memory, and of starting a step.
  static constexpr double kSharedByte = 1.1, kFarByte = 3.3, kStep = 10'000;
  double cost_of_byte(Index among) const {
    return among > shared_cache / 2 ? kFarByte : among > own_cache / 2 ? kSharedByte : 0;
  }
  /// Of arithmetic on operands that are fetched ahead. The nearer both come to their limits, the less is hidden.
  static double overlapped(double arithmetic, double waiting) { return std::hypot(arithmetic, waiting); }
  /// Of one row of a product.
  double cost_of_row(Index depth, Index columns, bool is_crossed) const;
  bool should_cross(Index depth, Index columns) const;
};

}  // namespace legato::cpu
