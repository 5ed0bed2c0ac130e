// The process's one pool of threads. It starts them when first needed, and they sleep when idle.
#pragma once

#include <functional>
#include <legato/legato.hpp>
#include <vector>

namespace legato {

/// How many threads some work is worth, in multiply-adds. `most` is the user's limit, or 0 if there is none.
int threads_for(Index work, int most);

class Worker;

/// The calling thread and some of the pool's, for the length of a call. They are woken once, and then spin between
/// jobs.
class Team {
 public:
  /// It is smaller than `threads` while other calls keep the cores busy.
  explicit Team(int threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int size() const { return static_cast<int>(helpers_.size()) + 1; }
  /// Calls `body(part)` for each part, of at most `size()`, and rethrows the first failure. Part 0 is the caller's, as
  /// is any whose own thread has not begun it by then.
  void run(int parts, const std::function<void(int)>& body);

 private:
  std::vector<Worker*> helpers_;
  bool is_counted_;
};

/// Calls `body(i)` for each i below `count`, on a team of up to `threads`.
void in_parallel(Index count, int threads, const std::function<void(Index)>& body);

/// Runs a task that does not throw on one of the pool's threads. Those beyond the number of cores wait their turn.
void in_background(std::function<void()> task);

}  // namespace legato
