// What only the C++ interface offers: the caller's buffers and workspaces.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <legato/builder.hpp>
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
void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept {
  ++allocations;
  return std::malloc(size);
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

TEST(Api, TakesStridedViewsAndRegions) {
  Stream stream = echo().stream();
  const Tensor larger = Tensor::of<float>({1, 2, 3, 4, 5, 6}, {6});
  const Extents three{3};
  const Extents backwards{-2};
  TensorView every_other(DType::f32, three, &larger.as<float>().back());
  every_other.strides = backwards;
  EXPECT_EQ(floats(stream.run({every_other})["y"]), (Floats{4, 8, 12}));
  EXPECT_EQ(floats(stream.run({{"x", Region(larger, Extents{2}, three)}})["y"]), (Floats{16, 12, 8}));
  EXPECT_EQ(error_of([&] { Region(larger, Extents{4}, three); }), "a region of [3] at [4] is not inside float32[6]");

  const Tensor image = larger.reshaped({2, 3});
  EXPECT_EQ(floats(Tensor(Region(image, Extents{0, 1}, Extents{2, 2}))), (Floats{2, 3, 5, 6}));
  EXPECT_EQ(floats(Tensor(Region(Region(image, Extents{0, 1}, Extents{2, 2}), Extents{0, 1}, Extents{2, 1}))),
            (Floats{3, 6}));
  EXPECT_NE(error_of([&] { Region(image, Extents{-1, 0}, Extents{1, 1}); }), "no error");
}

TEST(Api, StreamsOfDifferentAgesHaveOutputsOfTheirOwn) {
  ModelBuilder b;
  const Port x = b.input("x", DType::f32, {1, 1, -1});
  const Port weights = b.constant(Tensor::of<float>({1, 1}, {1, 1, 2}));
  const Extents one{1};
  const Extents zero{0};
  const Port y = b.node("Convolution", {x, weights},
                        {{"strides", one}, {"dilations", one}, {"pads_begin", zero}, {"pads_end", one}}, "y")[0];
  const Program program = compile(b.model({y}), {.time_axis = {{"x", 2}}});
  EXPECT_EQ(program.delay(), 1);
  Stream old = program.stream();
  Stream young = program.stream();
  old.run({Tensor::of<float>({1}, {1, 1, 1}).view()});
  const Tensor chunks = Tensor::of<float>({2, 3, 4, 5}, {2, 1, 1, 2});
  const std::vector<Outputs> results = program.run_streams_apart(std::array{&old, &young}, {chunks.view()});
  EXPECT_EQ(floats(results[0]["y"]), (Floats{3, 5}));
  EXPECT_EQ(floats(results[1]["y"]), (Floats{9}));
  EXPECT_EQ(floats(program.stream(young.snapshot()).finish()["y"]), (Floats{5}));
}

TEST(Api, RequestsKeepTheirInputsAndReportThroughFutures) {
  const Program program = compile(Model(std::make_shared<Echo>(3)));
  constexpr int kRequests = 40;
  std::vector<std::future<Outputs>> requests(kRequests);
  Tensor x = Tensor::of<float>({0, 2, 3}, {3});
  for (auto& request : requests) {
    ++x.as<float>()[0];
    request = program.run_async({{"last", x}, {"x", x}});
  }
  for (float first = 0; auto& request : requests) {
    ++first;
    EXPECT_EQ(floats(request.get()["y"]), (Floats{6 + first, 6, 2 * first + 3}));
  }

  const auto failed = std::make_shared<std::promise<std::future<Outputs>>>();
  auto called = failed->get_future();
  program.run_async({x.view()}, [failed](std::future<Outputs> result) { failed->set_value(std::move(result)); });
  EXPECT_THROW(called.get().get(), Error);
}

TEST(Api, FlushesDenormalsOnlyDuringACall) {
  Stream stream = echo().stream();
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(floats(stream.run({{"x", Tensor::of<float>({tiny, tiny, tiny}, {3})}})["y"]), Floats(3));
  EXPECT_GT(tiny * 2, 0);
}

}  // namespace
}  // namespace legato
