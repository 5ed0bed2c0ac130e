#include "graph/timeline.hpp"

namespace legato {

Timeline::Timeline(const Dim& length, int first_symbol) : first_symbol_(first_symbol) { add(Clock{.total = length}); }

int Timeline::add(const Clock& clock) {
  const auto number = static_cast<int>(std::ranges::find(clocks_, clock) - clocks_.begin());
  if (number < std::ssize(clocks_)) return number;
  clocks_.push_back(clock);
  counts_.push_back(new_symbol());
  entries_.emplace_back(Count{number});
  period_ = Pace::checked_period(std::lcm(period_, clock.pace.period()));
  settle(number, 1);
  return number;
}

void Timeline::settle(int clock, Index count) {
  settled_ = std::max({settled_, clocks_[clock].starts_at, clocks_[clock].pace.reaches(count)});
}

Dim Timeline::is_first(int clock) {
  entries_.emplace_back(IsFirst{clock});
  return new_symbol();
}

Index Timeline::history_for(const Reader& reader) const {
  const Clock& from = clocks_[reader.from];
  const Clock& to = clocks_[reader.to];
  const Index lead = from.pace.greatest_lead_over(to.pace.mapped(reader.stride, reader.offset));
  return std::max(lead, from.ready(std::max<Index>(to.starts_at - 1, 0)));
}

Timeline::Stretch Timeline::add(const Reader& reader) {
  entries_.emplace_back(reader);
  settle(reader.to, ceil_div(-reader.offset, reader.stride).value());
  return {new_symbol(), new_symbol(), new_symbol()};
}

template <class After>
void Timeline::time(Index position, const After& after, Extents& values) const {
  const auto before = [&](int clock) { return clocks_[clock].ready(position); };
  values.assign(symbol_count_, 0);
  auto value = values.begin();
  for (const auto& entry : entries_) {
    if (const auto* count = std::get_if<Count>(&entry)) {
      *value++ = after(count->clock) - before(count->clock);
    } else if (const auto* is_first = std::get_if<IsFirst>(&entry)) {
      *value++ = before(is_first->clock) == 0 ? 1 : 0;
    } else {
      const auto& reader = std::get<Reader>(entry);
      const Index done = before(reader.to);
      if (const Index due = after(reader.to); due > done) {
        const Index origin = before(reader.from) - reader.history;
        const Index wanted = done * reader.stride + reader.offset;
        const Index end = after(reader.from);
        const Index first = std::clamp(wanted, reader.pads_with_zeros ? origin : std::max<Index>(origin, 0), end);
        value[0] = first - origin;
        value[1] = std::clamp((due - 1) * reader.stride + reader.offset + reader.span, first, end) - first;
        value[2] = std::max<Index>(first - wanted, 0);
      }
      value += 3;
    }
  }
}

void Timeline::time_step(Index position, Index frames, Extents& values) const {
  time(position, [&](int clock) { return clocks_[clock].ready(position + frames); }, values);
}

bool Timeline::is_usual(Symbols& symbols) const { return passes(guards_, symbols); }

void Timeline::time_finish(Index position, Symbols& symbols, Extents& values) const {
  Extents totals;
  for (const Clock& clock : clocks_) totals.push_back(clock.total.evaluate(symbols));
  // A sequence that is too short for the model has no tail.
  const bool has_tail =
      std::ranges::min(totals) >= 0 && std::ranges::all_of(needed_, [&](int clock) { return totals[clock] > 0; });
  require(std::ranges::min(totals) <= 0 || is_usual(symbols),
          "the model treats a sequence of {} frames in another way than the long one that it was streamed as",
          position);
  for (const auto& [first, second, node] : meetings_) {
    require(!has_tail || totals[first] == totals[second],
            "a sequence of {} frames does not fit the model: {} would get {} frames from one side and {} from another",
            position, node, totals[first], totals[second]);
  }
  time(
      position, [&](int clock) { return std::max(clocks_[clock].ready(position), has_tail ? totals[clock] : 0); },
      values);
}

void Timeline::after_reading() {
  Axes named = joined({0}, needed_);
  for (const Meeting& meeting : meetings_) named.insert(named.end(), {meeting.first, meeting.second});
  for (const auto& entry : entries_) {
    const auto* reader = std::get_if<Reader>(&entry);
    if (reader) named.insert(named.end(), {reader->from, reader->to});
    else named.push_back(entry.index() == 0 ? std::get<Count>(entry).clock : std::get<IsFirst>(entry).clock);
    symbol_count_ += reader ? 3 : 1;
  }
  for (const int clock : named) require(clock >= 0 && clock < std::ssize(clocks_), "there is no clock {}", clock);
  require(Pace::checked_period(period_) > 0 && settled_ <= kMaxOpenAxis && first_symbol_ < kMaxSymbols,
          "the timeline is out of range");
}

void Timeline::set_symbols(std::span<const Index> values, Symbols& symbols) const {
  for (int i = 0; i < symbol_count_; ++i) symbols.set(first_symbol_ + i, values[i]);
}

}  // namespace legato
