#include <gtest/gtest.h>
#include <legato/legato.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace {

/// x + total is the next total, and y is its negative.
const std::string kCounter = R"(<net name="counter" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?,2" element_type="f32"/>
  <output><port id="0" precision="FP32"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="1" name="total" type="Parameter" version="opset1"><data shape="1,2" element_type="f32"/>
  <output><port id="0" precision="FP32"><dim>1</dim><dim>2</dim></port></output></layer>
<layer id="2" name="sum" type="Add" version="opset1"><input><port id="0"/><port id="1"/></input>
  <output><port id="2" precision="FP32" names="sum"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="3" name="y" type="Negative" version="opset1"><input><port id="0"/></input>
  <output><port id="1" precision="FP32" names="y"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="4" name="first" type="Result" version="opset1"><input><port id="0"/></input></layer>
<layer id="5" name="second" type="Result" version="opset1"><input><port id="0"/></input></layer></layers><edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/><edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="2" to-layer="3" to-port="0"/><edge from-layer="3" from-port="1" to-layer="4" to-port="0"/>
<edge from-layer="2" from-port="2" to-layer="5" to-port="0"/></edges></net>)";

constexpr std::array<std::int64_t, 2> kShape{1, 2};
using Pair = std::array<float, 2>;

/// Owns what `make` stores.
template <class T, class Make>
auto made(void (*release)(T*), const Make& make) {
  T* object = nullptr;
  EXPECT_EQ(make(&object), LEGATO_OK) << legato_last_error();
  return std::shared_ptr<T>(object, release);
}

legato_tensor tensor_of(const Pair& values) { return {LEGATO_FLOAT32, 2, kShape.data(), values.data()}; }

std::vector<float> floats_of(const legato_tensors* tensors) {
  const legato_tensor& first = *legato_tensors_at(tensors, 0);
  std::int64_t count = 1;
  for (int axis = 0; axis < first.rank; ++axis) count *= first.shape[axis];
  return {static_cast<const float*>(first.data), static_cast<const float*>(first.data) + count};
}

void expect_failure(legato_status status, const std::string& cause) {
  EXPECT_EQ(status, LEGATO_FAILED);
  EXPECT_NE(std::string(legato_last_error()).find(cause), std::string::npos) << legato_last_error();
}

class CInterface : public testing::Test {
 protected:
  CInterface() {
    const auto model = made(legato_model_free, [](auto** to) {
      return legato_model_load_bytes(kCounter.data(), kCounter.size(), nullptr, 0, to);
    });
    EXPECT_EQ(legato_options_set(options.get(), "state:total", "sum"), LEGATO_OK);
    EXPECT_EQ(legato_options_set_shape(options.get(), "x", kShape.data(), 2), LEGATO_OK);
    program = made(legato_program_free, [&](auto** to) { return legato_compile(model.get(), options.get(), to); });
    stream = new_stream();
  }

  std::shared_ptr<legato_stream> new_stream() const {
    return made(legato_stream_free, [&](auto** to) { return legato_stream_new(program.get(), to); });
  }
  static std::vector<float> step(legato_stream* own, const Pair& values) {
    const legato_tensor x = tensor_of(values);
    return floats_of(made(legato_tensors_free, [&](auto** to) { return legato_stream_run(own, &x, 1, to); }).get());
  }

  std::shared_ptr<legato_options> options = made(legato_options_free, legato_options_new);
  std::shared_ptr<legato_program> program;
  std::shared_ptr<legato_stream> stream;
};

TEST_F(CInterface, PortsAreDescribed) {
  const legato_port* ports = nullptr;
  std::size_t count = 0;
  ASSERT_EQ(legato_program_ports(program.get(), LEGATO_STATE, &ports, &count), LEGATO_OK);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(ports->name, "total");
  EXPECT_EQ(std::vector(ports->shape, ports->shape + ports->rank), std::vector(kShape.begin(), kShape.end()));
}

TEST_F(CInterface, AStreamOutlivesItsProgramAndMovesThroughASavedOne) {
  step(stream.get(), {1, 2});
  const std::string path = testing::TempDir() + "c_interface.legato";
  ASSERT_EQ(legato_program_save(program.get(), path.c_str(), nullptr), LEGATO_OK);
  program = made(legato_program_free, [&](auto** to) { return legato_program_load(path.c_str(), to); });
  std::remove(path.c_str());
  const auto snapshot = made(legato_tensors_free, [&](auto** to) { return legato_stream_snapshot(stream.get(), to); });
  const legato_tensor& bytes = *legato_tensors_at(snapshot.get(), 0);
  const auto moved = made(legato_stream_free, [&](auto** to) {
    return legato_stream_restore(program.get(), bytes.data, bytes.shape[0], to);
  });
  for (const auto& own : {stream, moved}) EXPECT_EQ(step(own.get(), {10, 20}), (std::vector<float>{-11, -22}));
}

TEST_F(CInterface, StatesAreWrittenReadAndReset) {
  Pair values{5, 6};
  const legato_tensor written = tensor_of(values);
  ASSERT_EQ(legato_stream_set_state(stream.get(), "total", &written), LEGATO_OK);
  step(stream.get(), {1, 1});
  const legato_buffer buffer{LEGATO_FLOAT32, values.data(), values.size()};
  ASSERT_EQ(legato_stream_read_state(stream.get(), "total", &buffer), LEGATO_OK);
  EXPECT_EQ(values, (Pair{6, 7}));
  ASSERT_EQ(legato_stream_reset(stream.get(), nullptr), LEGATO_OK);
  EXPECT_EQ(step(stream.get(), {1, 2}), (std::vector<float>{-1, -2}));
}

TEST_F(CInterface, ManyStreamsAndManyChunks) {
  const std::array<std::int64_t, 3> shape{2, 1, 2};
  const std::vector<float> values{1, 2, 3, 4};
  const legato_tensor x{LEGATO_FLOAT32, 3, shape.data(), values.data()};
  const auto outputs =
      made(legato_tensors_free, [&](auto** to) { return legato_stream_run_chunks(stream.get(), &x, 1, to); });
  EXPECT_EQ(floats_of(outputs.get()), (std::vector<float>{-1, -2, -4, -6}));

  const auto other = new_stream();
  const std::array streams{stream.get(), other.get()};
  std::vector<float> results(4);
  const legato_buffer y{LEGATO_FLOAT32, results.data(), results.size()};
  ASSERT_EQ(legato_program_run_streams(program.get(), streams.data(), 2, &x, 1, &y, 1, nullptr), LEGATO_OK);
  EXPECT_EQ(results, (std::vector<float>{-5, -8, -3, -4}));
}

TEST_F(CInterface, MistakesAreNamedAndChangeNothing) {
  const Pair values{1, 2};
  legato_tensors* outputs = nullptr;
  const auto run = [&](legato_tensor x) { return legato_stream_run(stream.get(), &x, 1, &outputs); };
  expect_failure(run({LEGATO_INT32, 2, kShape.data(), values.data()}), "'x' must be float32[1, 2]");
  expect_failure(run({99, 2, kShape.data(), values.data()}), "no element type 99");
  expect_failure(run({LEGATO_FLOAT32, 2, nullptr, values.data()}), "shape of a tensor is null");
  expect_failure(run({LEGATO_FLOAT32, 2, kShape.data(), nullptr}), "data of float32[1, 2] is null");
  const legato_tensor x = tensor_of(values);
  expect_failure(legato_stream_run(nullptr, &x, 1, &outputs), "stream is null");
  expect_failure(legato_stream_run(stream.get(), &x, 1, nullptr), "result is null");
  const legato_buffer nowhere{LEGATO_FLOAT32, nullptr, 2};
  expect_failure(legato_stream_run_into(stream.get(), &x, 1, &nowhere, 1, nullptr), "buffer is null");
  expect_failure(legato_options_set(options.get(), "threads", "many"), "takes a number");
  expect_failure(legato_options_set(options.get(), "colour", "red"), "no option 'colour'");
  EXPECT_EQ(outputs, nullptr);
  EXPECT_EQ(step(stream.get(), values), (std::vector<float>{-1, -2}));
}

}  // namespace
