// Runs a compiled model with one float32 input of a fixed shape on raw values, a call at a time. It links only the
// run-only library:
//   run_compiled model.legato < input.f32 > output.f32
#include <cstdio>
#include <legato/legato.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) throw legato::Error("usage: run_compiled PROGRAM < INPUT > OUTPUT");
  const legato::Program program = legato::load_program(argv[1]);
  legato::Extents shape;
  for (const legato::Axis& axis : program.inputs().at(0).shape.value()) shape.push_back(axis.size.value_or(1));

  legato::Stream stream = program.stream();
  legato::Tensor input(legato::DType::f32, shape);
  while (std::fread(input.data(), input.bytes(), 1, stdin) == 1) {
    const legato::Tensor output = stream.run({input})[0];
    std::fwrite(output.data(), output.bytes(), 1, stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
