// Prints Silero VAD's probability of speech for each 32 ms of raw float32 audio at 16 kHz:
//   detect_speech silero_vad.onnx < audio.f32
#include <algorithm>
#include <array>
#include <cstdio>
#include <legato/legato.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw legato::Error("usage: detect_speech MODEL < AUDIO");
  constexpr int kContext = 64;
  constexpr int kChunk = 512;
  const legato::Extents shape{1, kContext + kChunk};

  const legato::Program program = legato::compile(
      legato::load(argv[1]),
      {.shapes = {{"input", shape}}, .constants = {{"sr", legato::Tensor::scalar(16000)}}, .auto_state = true});
  legato::Workspace workspace = program.workspace();
  legato::Stream stream = program.stream();

  std::array<float, kContext + kChunk> window{};
  std::array<float, 1> probability{};
  const std::array outputs{legato::OutputBuffer(probability)};
  while (std::fread(window.data() + kContext, sizeof(float), kChunk, stdin) == kChunk) {
    stream.run({{"input", {window, shape}}}, outputs, &workspace);
    std::printf("%.4f\n", probability[0]);
    std::copy(window.end() - kContext, window.end(), window.begin());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
