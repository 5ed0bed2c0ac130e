// Legato's C interface. Its names, numbers and layouts stay as they are in later releases.
//
// A call that fails changes nothing, and returns another status than LEGATO_OK. Strings are UTF-8. Each object is freed
// by its own function, which takes null, and in any order. legato.hpp says more of what each call does.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int32_t legato_status;
enum { LEGATO_OK = 0, LEGATO_FAILED = 1, LEGATO_OUT_OF_MEMORY = 2, LEGATO_CANCELLED = 3 };

typedef int32_t legato_dtype;
enum {
  LEGATO_FLOAT32 = 0,
  LEGATO_FLOAT64,
  LEGATO_FLOAT16,
  LEGATO_BFLOAT16,
  LEGATO_INT8,
  LEGATO_INT16,
  LEGATO_INT32,
  LEGATO_INT64,
  LEGATO_UINT8,
  LEGATO_UINT16,
  LEGATO_UINT32,
  LEGATO_UINT64,
  LEGATO_BOOL
};

typedef int32_t legato_port_kind;
enum { LEGATO_INPUT = 0, LEGATO_OUTPUT, LEGATO_STATE, LEGATO_FINAL_OUTPUT };

typedef struct legato_model legato_model;
typedef struct legato_options legato_options;
typedef struct legato_program legato_program;
typedef struct legato_stream legato_stream;
typedef struct legato_workspace legato_workspace;
/// Results that Legato owns.
typedef struct legato_tensors legato_tensors;

/// Dense row-major elements. It owns nothing.
typedef struct {
  legato_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
} legato_tensor;

/// Room for exactly one result.
typedef struct {
  legato_dtype dtype;
  void* data;
  size_t elements;
} legato_buffer;

/// Its pointers last as long as the program.
typedef struct {
  const char* name;
  legato_dtype dtype;
  int32_t rank;          ///< -1 if it is unknown.
  const int64_t* shape;  ///< With -1 for an open axis.
} legato_port;

const char* legato_version(void);
/// The cause of this thread's last failure, until its next.
const char* legato_last_error(void);
/// Long calls on this thread then ask the function now and then, and end with LEGATO_CANCELLED unless it returns 0.
/// Null ends that.
void legato_set_cancellation(int (*should_stop)(void* context), void* context);

// Models and compiling. The run-only library lacks these.

legato_status legato_model_load(const char* path, legato_model** model);
/// Copies the bytes. The weights are those of an OpenVINO IR, or else none.
legato_status legato_model_load_bytes(const void* bytes, size_t size, const void* weights, size_t weights_size,
                                      legato_model** model);
void legato_model_free(legato_model* model);

legato_status legato_options_new(legato_options** options);
/// The keys are "device", "threads", "precision", "weights", "state" (which can only be "auto"), "weight_bits",
/// "table_error" and "table_segments"; and, followed by a name, "state:" (whose value is the output), "time_axis:",
/// "input_scale:", "state_range:" and "device:".
legato_status legato_options_set(legato_options* options, const char* key, const char* value);
legato_status legato_options_set_shape(legato_options* options, const char* input, const int64_t* shape, int32_t rank);
/// Copies the elements, as the next does.
legato_status legato_options_set_constant(legato_options* options, const char* input, const legato_tensor* value);
legato_status legato_options_add_sample(legato_options* options, const char* const* names, const legato_tensor* inputs,
                                        size_t count);
void legato_options_free(legato_options* options);

/// The options may be null.
legato_status legato_compile(const legato_model* model, const legato_options* options, legato_program** program);

// Programs. Any threads may share one. Inputs and outputs are in the order of its ports.

legato_status legato_program_load(const char* path, legato_program** program);
/// Copies the bytes.
legato_status legato_program_load_bytes(const void* bytes, size_t size, legato_program** program);
/// The target may be null.
legato_status legato_program_save(const legato_program* program, const char* path, const char* target);
void legato_program_free(legato_program* program);

legato_status legato_program_ports(const legato_program* program, legato_port_kind kind, const legato_port** ports,
                                   size_t* count);
/// Null if the model has no such entry.
const char* legato_program_metadata(const legato_program* program, const char* key);

legato_status legato_program_run(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                 legato_tensors** outputs);
/// The workspace may be null, here and below.
legato_status legato_program_run_into(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                      const legato_buffer* outputs, size_t output_count, legato_workspace* workspace);
/// Axis 0 of every input and output is the stream. Not for a program with a time axis.
legato_status legato_program_run_streams(const legato_program* program, legato_stream* const* streams,
                                         size_t stream_count, const legato_tensor* inputs, size_t input_count,
                                         const legato_buffer* outputs, size_t output_count,
                                         legato_workspace* workspace);

/// For calls of up to so many streams, with the shapes of these inputs of one stream; their data may be null. Calls
/// that take it neither allocate nor lock, unless `legato_workspace_obstacle` names something.
legato_status legato_workspace_new(const legato_program* program, const legato_tensor* inputs, size_t input_count,
                                   size_t streams, legato_workspace** workspace);
/// Null past the last.
const char* legato_workspace_obstacle(const legato_workspace* workspace, size_t index);
void legato_workspace_free(legato_workspace* workspace);

// Streams. One thread uses one at a time.

legato_status legato_stream_new(const legato_program* program, legato_stream** stream);
legato_status legato_stream_restore(const legato_program* program, const void* snapshot, size_t size,
                                    legato_stream** stream);
/// Gives one vector of uint8.
legato_status legato_stream_snapshot(const legato_stream* stream, legato_tensors** snapshot);
void legato_stream_free(legato_stream* stream);

legato_status legato_stream_run(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                legato_tensors** outputs);
legato_status legato_stream_run_into(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                     const legato_buffer* outputs, size_t output_count, legato_workspace* workspace);
/// Axis 0 of every input and output is the step.
legato_status legato_stream_run_chunks(legato_stream* stream, const legato_tensor* inputs, size_t input_count,
                                       legato_tensors** outputs);
legato_status legato_stream_finish(legato_stream* stream, legato_tensors** outputs);

/// Gives one tensor.
legato_status legato_stream_state(const legato_stream* stream, const char* name, legato_tensors** state);
legato_status legato_stream_read_state(const legato_stream* stream, const char* name, const legato_buffer* buffer);
legato_status legato_stream_set_state(legato_stream* stream, const char* name, const legato_tensor* value);
/// All states, if the name is null.
legato_status legato_stream_reset(legato_stream* stream, const char* name);

size_t legato_tensors_count(const legato_tensors* tensors);
/// Null past the last. It lasts as long as they do.
const legato_tensor* legato_tensors_at(const legato_tensors* tensors, size_t index);
void legato_tensors_free(legato_tensors* tensors);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
