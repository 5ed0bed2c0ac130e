// What only the C++ interface offers: the caller's buffers and workspaces.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "graph/source.hpp"

namespace {
std::atomic<long> allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace legato {
namespace {

using Floats = std::vector<float>;

/// y is x reversed and doubled, plus the state; the state becomes x.
class Echo final : public detail::Source {
 public:
  explicit Echo(std::optional<Index> length) {
    const auto port = [&](const char* called) { return Port{called, DType::f32, std::vector{Axis{length}}}; };
    name = "echo";
    inputs = {port("x"), port("last")};
    outputs = {port("y"), port("next")};
  }
  void require_supported() const override {}
  Values build(Graph& graph, const Values& arguments, Assumptions&) const override {
    Builder b(graph);
    return {b.add(b.mul(b.reverse(arguments[0], 0), 2.0), arguments[1]), arguments[0]};
  }
};

Program echo(std::optional<Index> length = 3) {
  return compile(Model(std::make_shared<Echo>(length)), {.state = {{"last", "next"}}});
}

Floats floats(const Tensor& tensor) { return {tensor.as<float>().begin(), tensor.as<float>().end()}; }

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Api, TakesInputsByNameOrInOrder) {
  Stream stream = echo().stream();
  const Tensor x = Tensor::of<float>({1, 2, 3}, {3});
  EXPECT_EQ(floats(stream.run({{"x", x}})["y"]), (Floats{6, 4, 2}));
  EXPECT_EQ(floats(stream.run({x.view()})[0]), (Floats{7, 6, 5}));
}

TEST(Api, ChecksTheCallersBuffersBeforeAnythingChanges) {
  Stream stream = echo().stream();
  const Tensor x = Tensor::of<float>({1, 2, 3}, {3});
  const auto run_into = [&](const std::vector<OutputBuffer>& buffers) {
    return error_of([&] { stream.run({{"x", x}}, buffers); });
  };
  Floats too_short(2);
  Floats too_long(4);
  std::vector<int> integers(3);
  EXPECT_EQ(run_into({too_short}), "output 'y' is float32[3], but its buffer holds 2 elements of float32");
  EXPECT_EQ(run_into({too_long}), "output 'y' is float32[3], but its buffer holds 4 elements of float32");
  EXPECT_EQ(run_into({integers}), "output 'y' is float32[3], but its buffer holds 3 elements of int32");
  EXPECT_EQ(run_into({}), "0 output buffers were given, but the outputs are 'y'");
  EXPECT_EQ(floats(stream.state("last")), Floats(3));
}

TEST(Api, AViewChecksItsSize) {
  EXPECT_EQ(error_of([] { TensorView(Floats(5), Extents{2, 3}); }), "the shape [2, 3] takes 6 elements, not 5");
}

TEST(Api, AnOutputMayOverwriteTheInput) {
  Stream stream = echo(3000).stream();
  Floats samples(3000);
  std::iota(samples.begin(), samples.end(), 0.0F);
  const Floats original = samples;
  const Extents shape{3000};
  stream.run({TensorView(samples, shape)}, std::array{OutputBuffer(samples)});
  for (int i = 0; i < 3000; ++i) ASSERT_EQ(samples[i], 2 * original[2999 - i]);
  EXPECT_EQ(floats(stream.state("last")), original);
}

TEST(Api, AWorkspaceMakesEvenTheFirstStepFreeOfAllocation) {
  const Program program = echo();
  Workspace workspace = program.workspace();
  Stream stream = program.stream();
  const Tensor x = Tensor::of<float>({1, 2, 3}, {3});
  Floats y(3);
  const std::array outputs{OutputBuffer(y)};

  const long before = allocations;
  stream.run({{"x", x}}, outputs, &workspace);
  stream.reset();
  stream.run({{"x", x}}, outputs, &workspace);
  stream.run({x.view()}, outputs, &workspace);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(y, (Floats{7, 6, 5}));
}

TEST(Api, AWorkspaceServesOneProgram) {
  const Program program = echo(std::nullopt);
  EXPECT_EQ(error_of([&] { program.workspace(); }), "input 'x' is float32[?], so the workspace needs its shape");
  Workspace workspace = program.workspace({{"x", {3}}});
  Floats y(3);
  const auto run = [&] {
    echo().stream().run({Tensor(DType::f32, {3}).view()}, std::array{OutputBuffer(y)}, &workspace);
  };
  EXPECT_EQ(error_of(run), "the workspace belongs to another program");
}

TEST(Api, RunsSeveralStreamsButNoneTwice) {
  const Program program = echo();
  Stream a = program.stream();
  Stream b = program.stream();
  const Tensor x = Tensor::of<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_EQ(floats(program.run_streams(std::array{&a, &b}, {{"x", x}})["y"]), (Floats{6, 4, 2, 12, 10, 8}));
  EXPECT_EQ(error_of([&] { program.run_streams(std::array{&a, &a}, {{"x", x}}); }),
            "stream 1 is listed twice, or is in use by another call");
  EXPECT_EQ(floats(a.state("last")), (Floats{1, 2, 3}));
}

TEST(Api, FlushesDenormalsOnlyDuringACall) {
  Stream stream = echo().stream();
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(floats(stream.run({{"x", Tensor::of<float>({tiny, tiny, tiny}, {3})}})["y"]), Floats(3));
  EXPECT_GT(tiny * 2, 0);
}

}  // namespace
}  // namespace legato
