#include <legato/legato.hpp>
#include <utility>

namespace legato {
namespace {

thread_local Cancellation* newest = nullptr;

}  // namespace

Cancellation::Cancellation(std::function<void()> poll) : poll_(std::move(poll)), outer_(std::exchange(newest, this)) {}
Cancellation::~Cancellation() { newest = outer_; }

bool Cancellation::is_watching() { return newest != nullptr; }

void Cancellation::check() {
  constexpr std::chrono::milliseconds kPause(50);
  if (newest == nullptr) return;
  const auto now = std::chrono::steady_clock::now();
  const bool is_first = newest->due_ == decltype(now)();
  if (now < newest->due_) return;
  newest->due_ = now + kPause;
  if (!is_first) newest->poll_();
}

}  // namespace legato
