#include "graph/pace.hpp"

namespace legato {

Index Pace::checked_period(Index period) {
  constexpr Index kMaxPeriod = Index{1} << 17;
  require(period <= kMaxPeriod, "its strides come to more than {} input frames", kMaxPeriod);
  return period;
}

template <class Count>
Pace Pace::tabulate(Index period, const Count& count) {
  Pace pace;
  pace.table_.resize(checked_period(period));
  for (Index position = 0; position < period; ++position) pace.table_[position] = count(position);
  pace.growth_ = count(period) - count(0);

  // With the shortest period, equal paces have equal tables.
  const auto repeats_after = [&](Index shorter) {
    const Index growth = pace(shorter) - pace(0);
    for (Index position = 1; position < period; ++position)
      if (pace(position + shorter) - pace(position) != growth) return false;
    return true;
  };
  Index shortest = 1;
  while (period % shortest != 0 || !repeats_after(shortest)) ++shortest;
  pace.growth_ = pace(shortest) - pace(0);
  pace.table_.resize(shortest);
  return pace;
}

Pace::Pace(const Dim& size, int time) {
  const Index period = checked_period(size.period());
  const Index periods = kMaxOpenAxis / 4 / period;  // Far past any clamp on a short sequence.
  Symbols symbols;
  const auto at = [&](Index length) {
    symbols.set(time, length);
    return size.evaluate(symbols);
  };
  const Index far = periods * period;
  const Index gained = at(2 * far) - at(far);
  require(gained == (Dim(at(far + period) - at(far)) * periods).value(), "the size {} does not grow evenly with time",
          size);
  *this = tabulate(period, [&](Index position) { return at(far + position) - gained; });
}

bool Pace::never_falls() const { return std::ranges::is_sorted(table_) && table_.back() <= table_.front() + growth_; }

Index Pace::reaches(Index count) const {
  const Index late = (max(ceil_div(count - table_[0], growth_), 0) * period()).value();
  Index position = std::max<Index>(late - period(), 0);
  while ((*this)(position) < count) ++position;
  return position;
}

Pace Pace::mapped(Index times, Index plus, Index divisor) const {
  const Index repeats = checked_period(divisor / std::gcd((Dim(growth_) * times).value(), divisor));
  return tabulate(period() * repeats,
                  [&](Index position) { return floor_div(Dim((*this)(position)) * times + plus, divisor).value(); });
}

Pace Pace::at_most(const Pace& other) const {
  return tabulate(std::lcm(period(), other.period()),
                  [&](Index position) { return std::min((*this)(position), other(position)); });
}

Index Pace::greatest_lead_over(const Pace& other) const {
  const auto lead = [&](Index position) { return (*this)(position)-other(position); };
  return std::ranges::max(tabulate(std::lcm(period(), other.period()), lead).table_);
}

}  // namespace legato
