// What a `Workspace` holds, and the calls that run in it.
#pragma once

#include "runtime/lane.hpp"
#include "runtime/stream_state.hpp"

namespace legato::detail {

class Scratch {
 public:
  /// The one that calls use when they are given none.
  static Scratch& of_this_thread();

  Scratch() = default;
  /// Binds the plans for these inputs, for groups of up to `streams`, and makes room for them.
  Scratch(std::shared_ptr<const Engine> engine, std::span<const TensorView> inputs, Index streams);

  std::vector<std::string> real_time_obstacles() const;

  /// One step of a stream, or a run without state if there is none.
  void run(const Engine& engine, StreamState* stream, const Inputs& inputs, OutputSink& sink);
  void finish(StreamState& stream, OutputSink& sink);
  PlanInfo describe(const Engine& engine, const Inputs& inputs);
  void run_streams(const Engine& engine, std::span<Stream* const> handles, const Inputs& inputs, OutputSink& sink);
  void run_chunks(StreamState& stream, const Inputs& inputs, OutputSink& sink);

 private:
  /// Holds the workspace for the length of a call.
  class Entry {
   public:
    Entry(Scratch& scratch, const Engine& engine);
    ~Entry() { is_in_use_.store(false, std::memory_order_release); }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    std::atomic<bool>& is_in_use_;
  };
  /// Neighbours among a call's streams that run as one.
  struct Group {
    const Plan* plan;
    Index first, count;
  };

  int most_threads(const Engine& engine) const { return engine_ ? 1 : engine.threads(); }
  void keep_ready(const std::shared_ptr<const Binding>& binding, Index streams);
  std::span<const TensorView> in_order(const Engine& engine, const Inputs& inputs);
  /// Copies to the host those that have strides, or are on a GPU though their values may decide the plan.
  std::span<const TensorView> readable(const Engine& engine, std::span<const TensorView> inputs);
  /// Checks that the first axis of every input has this length. `what` is "streams" or "chunks".
  static void require_stacked(const Engine& engine, std::span<const TensorView> inputs, Index count,
                              std::string_view what);
  /// One part of such inputs.
  std::span<const TensorView> share_of(std::span<const TensorView> inputs, Index part);
  const Binding& prepare(StreamState& stream, std::span<const TensorView> inputs);

  /// Asks where a binding's outputs go, with a first axis of `count` if there is one.
  void place_outputs(const Binding& binding, std::optional<Index> count, OutputSink& sink);
  /// Steps aside the inputs if the outputs would overwrite any.
  void place_inputs(const Engine& engine, std::span<const TensorView> inputs, OutputSink& sink);
  void run_one(const Engine& engine, const Binding& binding, StreamState* stream, std::span<const TensorView> inputs,
               OutputSink& sink);

  // In scratch_streams.cpp.

  void form_groups(const Engine& engine, Index largest);
  void run_group(const Group& group, Lane& lane, int threads) const;
  static Index bytes_to_part(const Binding& binding, Index streams);

  // In scratch_chunks.cpp.
  void run_one_by_one(StreamState& stream, std::span<const TensorView> inputs, Index count, OutputSink& sink);

  std::shared_ptr<const Engine> engine_;  // Whose bindings these are, if any.
  std::vector<std::shared_ptr<const Binding>> bindings_;
  Lane lane_;
  std::vector<std::byte> copied_inputs_;
  AlignedBytes gathered_inputs_;
  std::vector<TensorView> ordered_, per_stream_;
  std::vector<std::byte*> inputs_;  // Plans never write to them.
  std::vector<std::span<std::byte>> outputs_;
  std::vector<StreamState*> streams_;
  std::vector<Group> groups_;
  Extents shape_, timing_;
  std::atomic<bool> is_in_use_ = false;
};

}  // namespace legato::detail
