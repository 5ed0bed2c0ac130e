// Prints Silero VAD's speech probability for each 32 ms of raw float32 audio at 16 kHz:
//   detect_speech silero_vad.onnx < talk.f32
#include <legato/legato.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONTEXT = 64, CHUNK = 512 };

static void check(legato_status status) {
  if (status == LEGATO_OK) return;
  fprintf(stderr, "%s\n", legato_last_error());
  exit(1);
}

static legato_program* compile_silero(const char* path) {
  const int64_t rate = 16000;
  legato_model* model;
  legato_options* options;
  legato_program* program;
  check(legato_model_load(path, &model));
  check(legato_options_new(&options));
  check(legato_options_set(options, "state", "auto"));
  check(legato_options_set_constant(options, "sr", &(legato_tensor){LEGATO_INT64, 0, NULL, &rate}));
  check(legato_compile(model, options, &program));
  legato_options_free(options);
  legato_model_free(model);
  return program;
}

int main(int argc, char** argv) {
  legato_program* program = compile_silero(argc == 2 ? argv[1] : "silero_vad.onnx");
  float samples[CONTEXT + CHUNK] = {0};
  float probability;
  const legato_tensor input = {LEGATO_FLOAT32, 2, (int64_t[]){1, CONTEXT + CHUNK}, samples};
  const legato_buffer output = {LEGATO_FLOAT32, &probability, 1};

  legato_workspace* workspace;
  legato_stream* stream;
  check(legato_workspace_new(program, &input, 1, 1, &workspace));
  check(legato_stream_new(program, &stream));
  while (fread(samples + CONTEXT, sizeof(float), CHUNK, stdin) == CHUNK) {
    check(legato_stream_run_into(stream, &input, 1, &output, 1, workspace));
    printf("%.6f\n", probability);
    memcpy(samples, samples + CHUNK, CONTEXT * sizeof(float));
  }
  legato_stream_free(stream);
  legato_workspace_free(workspace);
  legato_program_free(program);
}
