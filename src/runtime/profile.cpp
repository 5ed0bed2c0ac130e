#include "runtime/profile.hpp"

#include <pthread.h>
#include <unistd.h>

#include <legato/profiler.hpp>
#include <mutex>
#include <nlohmann/json.hpp>

#include "graph/error.hpp"

namespace legato {

class detail::Recording {
 public:
  void add(const profile::Event& event) {
    const auto [entry, is_new] = numbers_.try_emplace({std::string(event.node), event.kernel}, steps_.size());
    if (is_new) steps_.push_back({entry->first.first, std::string(event.kernel)});
    StepProfile& step = steps_[entry->second];
    step.seconds += std::chrono::duration<double>(event.end - event.start).count();
    step.multiply_adds += event.multiply_adds;
    step.bytes += event.bytes;
    if (step.seconds > 0) step.share_of_ceiling = step.multiply_adds / step.seconds / event.ceiling;
    static thread_local const pid_t thread = gettid();
    if (spans_.size() < kMostSpans)
      spans_.push_back(
          {entry->second, thread, event.start - start_, event.end - event.start, event.multiply_adds, event.bytes});
  }

  const std::vector<StepProfile>& steps() const { return steps_; }

  std::string trace() const {
    auto events = nlohmann::json::array();
    for (const Span& span : spans_) {
      events.push_back({{"name", steps_[span.step].node},
                        {"cat", steps_[span.step].kernel},
                        {"ph", "X"},
                        {"ts", span.start.count()},
                        {"dur", span.length.count()},
                        {"pid", getpid()},
                        {"tid", span.thread},
                        {"args", {{"multiply_adds", span.multiply_adds}, {"bytes", span.bytes}}}});
    }
    return nlohmann::json{{"traceEvents", std::move(events)}}.dump(-1, ' ', false,
                                                                   nlohmann::json::error_handler_t::replace);
  }

 private:
  static constexpr std::size_t kMostSpans = 100'000;
  struct Span {
    std::size_t step;
    pid_t thread;
    std::chrono::duration<double, std::micro> start, length;
    double multiply_adds, bytes;
  };

  profile::Clock::time_point start_ = profile::Clock::now();
  std::map<std::pair<std::string, std::string_view>, std::size_t> numbers_;
  std::vector<StepProfile> steps_;
  std::vector<Span> spans_;
};

namespace {

std::mutex mutex;  // Of all recordings.
detail::Recording* current = nullptr;

}  // namespace

std::atomic<bool> profile::is_on = false;

void profile::record(const Event& event) {
  const std::scoped_lock lock(mutex);
  if (current != nullptr) current->add(event);
}

Profiler::Profiler() : recording_(std::make_shared<detail::Recording>()) {
  // A forked child must not start with the lock held by a thread that it lacks.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const std::scoped_lock lock(mutex);
  require(current == nullptr, "another profiler is already recording");
  current = recording_.get();
  profile::is_on = true;
}

void Profiler::stop() const {
  const std::scoped_lock lock(mutex);
  if (current != recording_.get()) return;
  current = nullptr;
  profile::is_on = false;
}

std::vector<StepProfile> Profiler::steps() const {
  const std::scoped_lock lock(mutex);
  return recording_->steps();
}

std::string Profiler::trace() const {
  const std::scoped_lock lock(mutex);
  return recording_->trace();
}

}  // namespace legato
