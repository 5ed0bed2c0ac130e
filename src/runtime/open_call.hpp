#pragma once

#include "runtime/stream_state.hpp"

namespace legato::detail {

/// A call on a program that has a routine in place of plans. It works on copies of the states, so
/// that nothing changes until every stream has its results.
class OpenCall {
 public:
  OpenCall(const Engine& engine, AlignedBytes& arena, int threads)
      : signature_(engine.signature()), memory_(engine.memory()), arena_(arena), threads_(threads) {}

  /// `stream` is null for a program without state.
  void run(const Binding& binding, StreamState* stream, std::span<const TensorView> inputs);
  /// Hands over the outputs, with a first axis for the streams if `stacked`, and keeps the states.
  void finish(OutputSink& sink, bool stacked);

 private:
  const Signature& signature_;
  const DeviceMemory* memory_;
  AlignedBytes& arena_;
  int threads_;
  std::vector<StreamState*> streams_;
  std::vector<std::vector<Tensor>> results_;  // For each stream, its outputs and then its states.
};

}  // namespace legato::detail
