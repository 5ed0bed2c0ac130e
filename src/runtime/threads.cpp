#include "runtime/threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <cmath>
#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

namespace legato {
namespace {

/// In cores. The files read "max" or -1 where there is no limit.
double quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

/// The tightest quota from this process's control groups up to their roots, in either version's tree.
double cpu_quota() {
  double cores = INFINITY;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path group = "/sys/fs/cgroup/" + controllers;
    for (const auto& step : std::filesystem::path("." + path)) cores = std::min(cores, quota_in(group /= step));
  }
  return cores;
}

class Pool {
 public:
  /// It is never destroyed, so that exit need not wait for it. A forked child has none of its threads, and starts anew.
  static Pool& of_this_process() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
      return new Pool;
    }();
    return *pool;
  }

  /// Runs `task` here and on as many of `helpers` threads as wake before it is done.
  void run(int helpers, const std::function<void()>& task) {
    std::unique_lock lock(mutex_);
    if (task_ != nullptr) {
      lock.unlock();
      return task();
    }
    while (started_ < helpers && start_thread()) ++started_;
    task_ = &task;
    wanted_ = helpers;
    lock.unlock();
    for (int i = 0; i < helpers; ++i) has_work_.notify_one();
    task();
    lock.lock();
    wanted_ = 0;
    is_done_.wait(lock, [&] { return working_ == 0; });
    task_ = nullptr;
  }

 private:
  bool start_thread() {
    // Signals are for the program's own threads.
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread{};
    const auto serve_pool = [](void* pool) -> void* { static_cast<Pool*>(pool)->serve(); };
    const bool has_started = pthread_create(&thread, nullptr, serve_pool, this) == 0 && pthread_detach(thread) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    return has_started;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "legato");
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return wanted_ > 0; });
      --wanted_;
      ++working_;
      lock.unlock();
      (*task_)();
      lock.lock();
      if (--working_ == 0) is_done_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_, is_done_;
  const std::function<void()>* task_ = nullptr;
  int started_ = 0, wanted_ = 0, working_ = 0;
};

}  // namespace

int available_threads() {
  static const double quota = std::ceil(cpu_quota());
  cpu_set_t cores;
  const int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0
                          ? CPU_COUNT(&cores)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::clamp<double>(allowed, 1, quota));
}

void in_parallel(Index count, int threads, const std::function<void(Index)>& body) {
  std::atomic<Index> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  Pool::of_this_process().run(threads - 1, [&] {
    try {
      for (Index i = next++; i < count; i = next++) body(i);
    } catch (...) {
      next = count;
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace legato
