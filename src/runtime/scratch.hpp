// What a `Workspace` holds, and the calls that run in it.
#pragma once

#include "runtime/stream_state.hpp"

namespace legato::detail {

class Scratch {
 public:
  /// The one that calls use when they are given none.
  static Scratch& of_this_thread();

  Scratch() = default;
  /// Binds the plans for these inputs, for groups of up to `streams`, and makes room for them.
  Scratch(std::shared_ptr<const Engine> engine, std::span<const TensorView> inputs, Index streams);

  /// One step of a stream, or a run without state if there is none.
  void run(const Engine& engine, StreamState* stream, const Inputs& inputs, OutputSink& sink);
  void run_streams(const Engine& engine, std::span<Stream* const> handles, const Inputs& inputs, OutputSink& sink);

 private:
  class Entry;

  std::span<const TensorView> in_order(const Engine& engine, const Inputs& inputs);
  void make_room(const Plan& plan);
  /// One stream's part of inputs that have a stream axis.
  std::span<const TensorView> share_of(std::span<const TensorView> inputs, Index stream);
  void run_one(const Engine& engine, const Binding& binding, StreamState* stream, std::span<const TensorView> inputs,
               OutputSink& sink);
  /// Asks where the outputs go, and steps aside any input that they would overwrite.
  void place(const Binding& binding, std::span<const TensorView> inputs, std::optional<Index> streams,
             OutputSink& sink);
  void run_group(const Binding& binding, const Plan& plan, std::span<StreamState* const> group, Index first);
  void run_groups(const Engine& engine, std::span<StreamState* const> streams);

  std::shared_ptr<const Engine> engine_;  // Whose bindings these are, if any.
  std::vector<std::shared_ptr<const Binding>> bindings_;
  AlignedBytes arena_;
  std::vector<std::byte> copied_inputs_;
  std::vector<TensorView> ordered_, per_stream_;
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_, regions_;
  std::vector<StreamState*> streams_;
  Extents shape_;
  std::atomic<bool> is_in_use_ = false;
};

}  // namespace legato::detail
