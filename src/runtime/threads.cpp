#include "runtime/threads.hpp"

#include <hwy/cache_control.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "graph/error.hpp"

namespace legato {
namespace {

/// Whether something came true within a time. It soon yields, in case the thread that it waits for needs this core.
template <class Condition>
bool spin_until(const Condition& is_true, std::chrono::steady_clock::duration patience) {
  constexpr int kSpins = 128;
  for (std::chrono::steady_clock::time_point start;; std::this_thread::yield()) {
    for (int i = 0; i < kSpins; ++i) {
      if (is_true()) return true;
      hwy::Pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (start == decltype(start)()) start = now;
    if (now - start > patience) return false;
  }
}

constexpr std::chrono::microseconds kPatienceInTeam(2000);
/// Long enough for the next call of a tight loop to find its threads awake.
constexpr std::chrono::microseconds kPatienceAlone(30);

}  // namespace

/// One thread, and the cache line through which its owner hands it jobs.
class alignas(128) Worker {
 public:
  std::atomic<bool> is_owned = false;

  bool start() {
    // Signals are for the program's own threads.
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread{};
    const auto serve_jobs = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    const bool has_started = pthread_create(&thread, nullptr, serve_jobs, this) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    return has_started;
  }

  void wake() {
    if (is_asleep_.load() != 0 && is_asleep_.exchange(0) != 0) is_asleep_.notify_one();
  }

  void offer(const std::function<void(int)>& body, int part) {
    body_ = &body;
    part_ = part;
    phase_.store(offered);
    wake();
  }
  /// Does the job on the calling thread, unless another has begun it.
  void try_job() {
    Phase expected = offered;
    if (!phase_.compare_exchange_strong(expected, begun)) return;
    try {
      (*body_)(part_);
    } catch (...) {
      failure_ = std::current_exception();
    }
    phase_.store(idle);
    phase_.notify_one();
  }
  std::exception_ptr wait_for_job() {
    if (!spin_until([&] { return phase_.load() == idle; }, kPatienceInTeam)) phase_.wait(begun);
    return failure_ ? std::exchange(failure_, nullptr) : nullptr;
  }

  /// Gives it something to do that nobody waits for.
  void dispatch(void (*errand)(Worker&)) {
    errand_.store(errand);
    wake();
  }

 private:
  enum Phase : int { idle, offered, begun };  // NOLINT(performance-enum-size): the size of a futex

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "legato");
    const auto has_work = [&] { return phase_.load() == offered || errand_.load() != nullptr; };
    while (true) {
      spin_until([&] { return has_work() || !is_owned.load(); }, kPatienceInTeam);
      if (!spin_until(has_work, kPatienceAlone)) {
        is_asleep_.store(1);
        if (!has_work()) is_asleep_.wait(1);
        is_asleep_.store(0);
      }
      if (errand_.load() != nullptr) errand_.exchange(nullptr)(*this);
      else try_job();
    }
  }

  std::atomic<Phase> phase_ = idle;
  std::atomic<int> is_asleep_ = 0;
  std::atomic<void (*)(Worker&)> errand_ = nullptr;
  const std::function<void(int)>* body_ = nullptr;
  int part_ = 0;
  std::exception_ptr failure_;
};

namespace {

struct Pool {
  std::mutex mutex;
  std::deque<Worker> workers;
  std::deque<std::function<void()>> waiting;
  int in_teams = 0, in_background = 0;

  /// It is never destroyed, so that exit need not wait for it. A forked child has none of its threads, and starts anew.
  static Pool& of_this_process() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  /// The first that is free, so that a program's calls get the same ones, with their caches. Null if none will start.
  Worker* take() {
    for (Worker& worker : workers)
      if (!worker.is_owned.exchange(true)) return &worker;
    workers.emplace_back().is_owned = true;
    if (workers.back().start()) return &workers.back();
    workers.pop_back();
    return nullptr;
  }

  static void work_off_queue(Worker& self) {
    Pool& pool = of_this_process();
    std::unique_lock lock(pool.mutex);
    while (!pool.waiting.empty()) {
      std::function<void()> task = std::move(pool.waiting.front());
      pool.waiting.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
    --pool.in_background;
    self.is_owned = false;
  }
};

}  // namespace

Team::Team(int threads) : is_counted_(threads > 1) {
  if (!is_counted_) return;
  helpers_.reserve(threads - 1);
  Pool& pool = Pool::of_this_process();
  {
    const std::scoped_lock lock(pool.mutex);
    const int others = std::max(pool.in_teams, pool.in_background - 1);
    if (others > 0) threads = std::min(threads, available_threads() - others);
    for (Worker* helper = nullptr; size() < threads && (helper = pool.take()) != nullptr;) helpers_.push_back(helper);
    pool.in_teams += size();
  }
  std::ranges::for_each(helpers_, &Worker::wake);
}

Team::~Team() {
  if (!is_counted_) return;
  Pool& pool = Pool::of_this_process();
  const std::scoped_lock lock(pool.mutex);
  pool.in_teams -= size();
  for (Worker* helper : helpers_) helper->is_owned = false;
}

void Team::run(int parts, const std::function<void(int)>& body) {
  const auto helpers = std::span(helpers_).first(parts - 1);
  for (int part = 1; Worker * helper : helpers) helper->offer(body, part++);
  std::exception_ptr first_failure;
  try {
    body(0);
  } catch (...) {
    first_failure = std::current_exception();
  }
  std::ranges::for_each(helpers, &Worker::try_job);
  for (Worker* helper : helpers)
    if (const std::exception_ptr failure = helper->wait_for_job(); !first_failure) first_failure = failure;
  if (first_failure) std::rethrow_exception(first_failure);
}

void in_parallel(Index count, int threads, const std::function<void(Index)>& body) {
  std::atomic<Index> next = 0;
  Team team(threads);
  team.run(team.size(), [&](int) {
    for (Index i = next++; i < count; i = next++) body(i);
  });
}

void in_background(std::function<void()> task) {
  Pool& pool = Pool::of_this_process();
  const std::scoped_lock lock(pool.mutex);
  if (Worker* worker = pool.in_background < available_threads() ? pool.take() : nullptr) {
    ++pool.in_background;
    worker->dispatch(Pool::work_off_queue);
  }
  require(pool.in_background > 0, "no thread could be started");
  pool.waiting.push_back(std::move(task));
}

}  // namespace legato
