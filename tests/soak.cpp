// soak PROGRAM.legato STEPS: streams join, move through snapshots and leave, while random subsets of them advance.
// It fails if the heap of the last tenth outgrows that of the first half.
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <legato/legato.hpp>
#include <random>

namespace {

using namespace legato;

constexpr std::size_t kMostStreams = 64;

class Crowd {
 public:
  explicit Crowd(Program program) : program_(std::move(program)) {
    while (streams_.size() < kMostStreams) streams_.push_back(program_.stream());
  }

  /// Returns the number of streams that took a step.
  Index advance() {
    std::ranges::shuffle(streams_, random_);
    streams_.back() = random_() % 2 == 0 ? program_.stream() : program_.stream(streams_.back().snapshot());
    std::vector<Stream*> chosen;
    for (Stream& stream : std::span(streams_).first(1 + random_() % kMostStreams)) chosen.push_back(&stream);

    std::vector<Tensor> inputs;
    for (const Port& input : program_.inputs()) {
      Extents shape{std::ssize(chosen)};
      for (const Axis& axis : input.shape.value()) shape.push_back(axis.size.value_or(8));
      inputs.emplace_back(input.dtype, shape);
    }
    const std::vector<TensorView> views(inputs.begin(), inputs.end());
    if (program_.final_outputs().empty()) program_.run_streams(chosen, views);
    else program_.run_streams_apart(chosen, views);
    return std::ssize(chosen);
  }

 private:
  Program program_;
  std::vector<Stream> streams_;
  std::mt19937 random_{0};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("give a compiled file and a number of steps");
  Crowd crowd(load_program(argv[1]));
  const Index steps = std::stoll(argv[2]);
  std::vector<std::size_t> heaps;
  for (Index done = 0; done < steps;) {
    for (const Index end = steps * (std::ssize(heaps) + 1) / 10; done < end;) done += crowd.advance();
    const struct mallinfo2 heap = mallinfo2();
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::cout << done << " steps: " << heaps.emplace_back(heap.uordblks + heap.hblkhd) / 1024 << " KiB of heap, "
              << pages << " pages resident\n";
  }
  const std::size_t early = std::ranges::max(std::span(heaps).first(heaps.size() / 2));
  return heaps.back() <= early + early / 16 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
