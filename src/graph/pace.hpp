#pragma once

#include "graph/type.hpp"

namespace legato {

/// A count that grows with the input's frames, by the same amount in every period. It is negative
/// while a window is still filling.
class Pace {
 public:
  /// Throws if a period is too long to tabulate.
  static Index checked_period(Index period);

  /// The input's own count.
  Pace() = default;
  /// What a size comes to for long sequences. `time` is their length's symbol, and all others count as 1.
  Pace(const Dim& size, int time);

  Index operator()(Index position) const {
    return period() == 1 ? table_[0] + position * growth_ : table_[position % period()] + position / period() * growth_;
  }
  Index period() const { return std::ssize(table_); }
  Index growth() const { return growth_; }
  bool keeps_up_with(const Pace& other) const { return growth_ * other.period() == other.growth_ * period(); }
  bool never_falls() const;
  /// The first position at which it reaches `count`. It must grow and never fall.
  Index reaches(Index count) const;

  /// floor((count * times + plus) / divisor)
  Pace mapped(Index times, Index plus, Index divisor = 1) const;
  /// These take a pace that keeps up with this one.
  Pace at_most(const Pace& other) const;
  Index greatest_lead_over(const Pace& other) const;

  bool operator==(const Pace&) const = default;

  auto fields() { return std::tie(table_, growth_); }
  void after_reading() const { require(!table_.empty(), "a pace has no period"); }

 private:
  template <class Count>
  static Pace tabulate(Index period, const Count& count);

  Extents table_{0};
  Index growth_ = 1;
};

}  // namespace legato
