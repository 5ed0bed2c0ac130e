#pragma once

#include <algorithm>
#include <list>

namespace legato {

/// A cache of bounded size that forgets what was used longest ago.
template <class T>
class Recent {
 public:
  explicit Recent(std::size_t limit) : limit_(limit) {}
  /// The first entry that matches, or else a new one.
  template <class Matches, class Make>
  const T& find_or_add(const Matches& matches, const Make& make) {
    if (const auto found = std::ranges::find_if(entries_, matches); found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return entries_.front();
    }
    return add(make());
  }

  const T& add(T entry) {
    if (entries_.size() == limit_) entries_.pop_back();
    return entries_.emplace_front(std::move(entry));
  }

 private:
  std::size_t limit_;
  std::list<T> entries_;
};

}  // namespace legato
