#include <charconv>

#include "c/shared.hpp"

using namespace legato;
using namespace legato::c;

struct legato_model {
  Model model;
};

struct legato_options {
  Options options;
};

namespace {

template <class T>
T number(std::string_view key, std::string_view text) {
  T value{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
  require(problem == std::errc() && end == text.end(), "the option '{}' takes a number, not '{}'", key, text);
  return value;
}

void set(Options& options, std::string_view key, const std::string& value) {
  const std::string_view kind = key.substr(0, key.find(':') + 1);
  const std::string name(key.substr(kind.size()));
  if (key == "device") options.device = value;
  else if (key == "threads") options.threads = number<int>(key, value);
  else if (key == "precision") options.precision = value;
  else if (key == "weights") options.weights = value;
  else if (key == "state" && value == "auto") options.auto_state = true;
  else if (key == "weight_bits") options.fixed.weight_bits = number<int>(key, value);
  else if (key == "table_error") options.fixed.table_error = number<double>(key, value);
  else if (key == "table_segments") options.fixed.table_segments = number<int>(key, value);
  else if (kind == "state:") options.state.push_back({name, value});
  else if (kind == "time_axis:") options.time_axis[name] = number<int>(key, value);
  else if (kind == "input_scale:") options.fixed.input_scales[name] = number<double>(key, value);
  else if (kind == "state_range:") options.fixed.state_ranges[name] = number<double>(key, value);
  else if (kind == "device:") options.device_options[name] = value;
  else fail("there is no option '{}' that could be '{}'", key, value);
}

}  // namespace

legato_status legato_model_load(const char* path, legato_model** model) {
  return created(model, [&] { return load(given(path, "path")); });
}

legato_status legato_model_load_bytes(const void* bytes, size_t size, const void* weights, size_t weights_size,
                                      legato_model** model) {
  return created(model, [&] { return load(bytes_of(bytes, size), bytes_of(weights, weights_size)); });
}

void legato_model_free(legato_model* model) { delete model; }

legato_status legato_options_new(legato_options** options) {
  return created(options, [] { return Options(); });
}

legato_status legato_options_set(legato_options* options, const char* key, const char* value) {
  return guarded([&] { set(given(options, "object of options")->options, given(key, "key"), given(value, "value")); });
}

legato_status legato_options_set_shape(legato_options* options, const char* input, const int64_t* shape, int32_t rank) {
  return guarded([&] {
    const std::span sizes = view_of({LEGATO_FLOAT32, rank, shape}, false).shape;
    given(options, "object of options")->options.shapes[given(input, "name")].assign(sizes.begin(), sizes.end());
  });
}

legato_status legato_options_set_constant(legato_options* options, const char* input, const legato_tensor* value) {
  return guarded([&] {
    given(options, "object of options")->options.constants[given(input, "name")] =
        Tensor(view_of(*given(value, "value")));
  });
}

legato_status legato_options_add_sample(legato_options* options, const char* const* names, const legato_tensor* inputs,
                                        size_t count) {
  return guarded([&] {
    Sample sample;
    for (std::size_t i = 0; i < count; ++i)
      sample[given(given(names, "list of names")[i], "name")] = Tensor(view_of(given(inputs, "list of inputs")[i]));
    given(options, "object of options")->options.samples.push_back(std::move(sample));
  });
}

void legato_options_free(legato_options* options) { delete options; }

legato_status legato_compile(const legato_model* model, const legato_options* options, legato_program** program) {
  return created(program,
                 [&] { return compile(given(model, "model")->model, options ? options->options : Options()); });
}
