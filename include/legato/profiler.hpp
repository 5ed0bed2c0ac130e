// Where the time of calls goes.
#pragma once

#include <legato/tensor.hpp>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace legato {

namespace detail {
class Recording;
}

/// All the work that one kernel did for one node. What was fused counts under one of its nodes.
struct StepProfile {
  std::string node, kernel;
  double seconds = 0;        ///< Summed over threads.
  double multiply_adds = 0;  ///< Those that were carried out, which Winograd's convolutions make fewer.
  double bytes = 0;          ///< Of its operands, weights and results.
  /// Its multiply-adds a second, over the most that a core's multiply-add units can do.
  double share_of_ceiling = 0;
};

/// Records all calls on the `cpu` device in this process, from when it is made until it is stopped. Meanwhile they take
/// a lock at each step. There can be one at a time.
class Profiler {
 public:
  Profiler();
  ~Profiler() { stop(); }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  void stop() const;
  /// In the order in which they first ran.
  std::vector<StepProfile> steps() const;
  /// The first 100,000 kernel calls as JSON in the Trace Event Format, which Chrome and Perfetto show.
  std::string trace() const;

 private:
  std::shared_ptr<detail::Recording> recording_;
};

}  // namespace legato
#pragma GCC visibility pop
