// What the choice of kernels rests on. Costs are in the time of one multiply-add at a core's full rate.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <string_view>

#include "devices/cpu/kernels/params.hpp"

namespace legato::cpu {

constexpr bool takes_dots(Arithmetic arithmetic) {
  return arithmetic >= Arithmetic::int16 && arithmetic <= Arithmetic::bf16;
}
constexpr bool is_whole(Arithmetic arithmetic) { return arithmetic >= Arithmetic::bytes; }
constexpr Index bytes_of_weight(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::int8 || arithmetic == Arithmetic::bytes ? 1
         : arithmetic > Arithmetic::crossed                                ? 2
                                                                           : 4;
}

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
  bool has_integer_dots, has_bf16_dots;
  Arithmetic precision = Arithmetic::plain;                             ///< The narrowest that the user allows.
  const std::map<std::string, Arithmetic>* layer_precisions = nullptr;  ///< By the names of nodes, in place of that.
  bool keeps_weights_small = false;  ///< Winograd's are up to four times as many, and need f32.

  /// Of reading a byte from the shared cache and from main memory, and of starting a step.
  static constexpr double kSharedByte = 1.1, kFarByte = 3.3, kStep = 10'000;
  double cost_of_byte(Index among) const {
    return among > shared_cache / 2 ? kFarByte : among > own_cache / 2 ? kSharedByte : 0;
  }
  /// Of arithmetic on operands that are fetched ahead. The nearer both come to their limits, the less is hidden.
  static double overlapped(double arithmetic, double waiting) { return std::hypot(arithmetic, waiting); }
  /// With the precision of one layer.
  Machine for_layer(const std::string& name) const;
  /// Of one row of a product.
  double cost_of_row(Index depth, Index columns, Arithmetic arithmetic, Index runs = 1) const;
  /// Of a multiply-add.
  double cost_of_term(Arithmetic arithmetic) const;
  /// The precision that it is allowed, or where it has no such instructions a wider one.
  Arithmetic narrowest() const;
  /// The cheapest for many rows, each of which lies in so many runs.
  Arithmetic arithmetic_for(Index depth, Index columns, Index runs = 1) const;
};

}  // namespace legato::cpu
