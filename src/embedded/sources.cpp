// An image as C.
#include <legato/quantize.hpp>

#include "embedded/image.hpp"
#include "runtime/engine.hpp"

namespace legato {
namespace {

using embedded::Image;

constexpr std::string_view kTypeNames[]{"int16_t", "int8_t", "uint8_t", "int32_t"};
constexpr std::array<int, 3> kConstantTypes{LEGATO_I32, LEGATO_I16, LEGATO_I8};

bool is_plain(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_'; }

/// Whatever a name holds, it stays inside its string.
std::string literal(std::string_view text) {
  std::string escaped;
  for (const char c : text)
    escaped += is_plain(c) || c == '.' || c == '-' ? std::string(1, c)
                                                   : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  return '"' + escaped + '"';
}

/// C has no empty arrays.
std::string array_of(std::string_view type, std::string_view name, const std::vector<std::string>& lines) {
  return fmt::format("static const {} {}[] = {{\n  {}}};\n\n", type, name,
                     lines.empty() ? "0" : fmt::to_string(fmt::join(lines, ",\n  ")));
}

std::string numbers_of(int type, std::string_view name, std::span<const std::int32_t> numbers) {
  constexpr std::size_t kPerLine = 16;
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < numbers.size(); i += kPerLine)
    lines.push_back(comma_list(numbers.subspan(i, std::min(kPerLine, numbers.size() - i))));
  return array_of(kTypeNames[type], name, lines);
}

class Sources {
 public:
  Sources(const detail::Engine& engine, std::string name, std::span<const TensorView> inputs, Image image)
      : name_(std::move(name)), macro_(name_), image_(std::move(image)) {
    std::ranges::transform(macro_, macro_.begin(),
                           [](char c) { return c >= 'a' ? static_cast<char>(c - 'a' + 'A') : c; });
    const Signature& ports = engine.signature();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const int type = inputs[i].dtype == DType::u8 ? LEGATO_U8 : inputs[i].dtype == DType::i8 ? LEGATO_I8 : LEGATO_I16;
      describe("INPUT", i, ports.inputs[i], inputs[i].size());
      parameters_ += fmt::format(", const {}* input_{}", kTypeNames[type], i);
      regions_ += fmt::format(", {{input_{}, {}}}", i, type);
    }
    for (std::size_t i = 0; i < image_.outputs.size(); ++i) {
      describe("OUTPUT", i, ports.outputs[i], element_count(image_.outputs[i]));
      parameters_ += fmt::format(", int16_t* output_{}", i);
      regions_ += fmt::format(", {{output_{}, LEGATO_I16}}", i);
    }
    for (std::size_t i = 0; const StateLayout::Slot& slot : image_.states->slots) {
      describe("STATE", i, ports.states[i], element_count(slot.shape));
      macros_ += fmt::format("#define {}_STATE_{}_OFFSET {}\n", macro_, i, slot.offset / 2);
      state_size_ = std::max(state_size_, slot.offset / 2 + element_count(slot.shape));
      if (const Tensor* initial = engine.initial_value(i++)) {
        require(initial->size() == element_count(slot.shape), "an image's state cannot start as {}", initial->view());
        start_.resize(state_size_);
        std::ranges::copy(Elements<std::int32_t>(*initial), start_.begin() + slot.offset / 2);
      }
    }
  }

  EmbeddedImage all() const {
    const auto& [words, halves, bytes] = image_.constants;
    EmbeddedImage result{
        .flash_bytes = static_cast<Index>(std::span(image_.steps).size_bytes() + std::span(image_.loops).size_bytes() +
                                          4 * words.size() + 2 * (halves.size() + start_.size()) + bytes.size()),
        .state_bytes = 2 * state_size_,
        .scratch_bytes = image_.scratch_bytes};
    result.files = {
#include "embedded_files.inc"
        {name_ + ".h", header(result)}, {name_ + ".c", source()}};
    return result;
  }

 private:
  void describe(std::string_view kind, std::size_t number, const Port& port, Index size) {
    macros_ +=
        fmt::format("#define {0}_{1}_{2}_NAME {3}\n#define {0}_{1}_{2}_SIZE {4}\n#define {0}_{1}_{2}_SCALE {5:#}\n",
                    macro_, kind, number, literal(port.name), size, double{port.scale.value_or(1)});
  }

  std::string header(const EmbeddedImage& sizes) const {
    return fmt::format(R"(// Made by Legato. Each integer is a real number times its scale.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {1}_FLASH_BYTES {2}
#define {1}_RAM_BYTES sizeof({0}_memory)

{3}
// One stream.
typedef struct {{
  int16_t state[{4}];
  int16_t scratch[{5}];
}} {0}_memory;

// Call this first.
void {0}_reset({0}_memory* memory);
// Takes one step, and returns how many values saturated.
uint32_t {0}_run({0}_memory* memory{6});

#ifdef __cplusplus
}}
#endif
)",
                       name_, macro_, sizes.flash_bytes, macros_, std::max<Index>(state_size_, 1),
                       std::max<Index>(sizes.scratch_bytes / 2, 1), parameters_);
  }

  std::string source() const {
    std::string text = fmt::format("// Made by Legato.\n#include \"{}.h\"\n\n#include \"legato_runtime.h\"\n\n", name_);
    for (std::size_t i = 0; const char* own : {"words", "halves", "bytes"}) {
      text += numbers_of(kConstantTypes.at(i), own, image_.constants.at(i));
      ++i;
    }
    std::vector<std::string> loops;
    for (const legato_loop& loop : image_.loops)
      loops.push_back(fmt::format("{{{}, {{{}}}}}", loop.count, fmt::join(loop.stride, ", ")));
    std::vector<std::string> steps;
    for (const legato_step& step : image_.steps)
      steps.push_back(fmt::format("{{{}, {}, {}, {}, {}, {}, {}, {{{}}}, {{{}}}}}", step.kind, step.first_loop,
                                  step.outer_loops, step.inner_loops, step.low, step.high, step.segments,
                                  fmt::join(step.region, ", "), fmt::join(step.offset, ", ")));
    return text + numbers_of(LEGATO_I16, "start", start_) + array_of("legato_loop", "loops", loops) +
           array_of("legato_step", "steps", steps) +
           fmt::format(R"(void {0}_reset({0}_memory* memory) {{
  for (int32_t i = 0; i < {1}; ++i) memory->state[i] = i < {2} ? start[i] : 0;
}}

uint32_t {0}_run({0}_memory* memory{3}) {{
  const legato_region regions[] = {{{{words, LEGATO_I32}}, {{halves, LEGATO_I16}}, {{bytes, LEGATO_I8}},
                                   {{memory->scratch, LEGATO_I16}}, {{memory->state, LEGATO_I16}}{4}}};
  return legato_run_steps(steps, {5}, loops, regions);
}}
)",
                       name_, state_size_, start_.size(), parameters_, regions_, steps.size());
  }

  std::string name_, macro_;
  Image image_;
  std::string macros_, parameters_, regions_;
  std::vector<std::int32_t> start_;
  Index state_size_ = 0;
};

}  // namespace

EmbeddedImage export_embedded(const Program& program, const std::string& name, const Shapes& shapes) {
  const detail::Engine& engine = program.engine();
  require(engine.settings().is_fixed(), "only a program of the precision 'fixed' can be exported, not one of '{}'",
          engine.settings().precision);
  require(!name.empty() && name[0] >= 'A' && name[0] != '_' && std::ranges::all_of(name, is_plain) &&
              !name.starts_with("legato"),
          "'{}' cannot start C names: give letters, digits and underscores, with a letter first and not 'legato'",
          name);
  const Signature& signature = engine.signature();
  Shapes all = shapes;
  const std::vector<TensorView> inputs = engine.inputs_of(all, "an image");
  Symbols symbols = signature.read_inputs(inputs);
  const std::vector<Type> states = engine.outline().initial_types(symbols);
  signature.read_states(states, symbols);
  Route route = engine.blueprint().route_for(symbols);
  require(!route.refusal, "{}", route.refusal.value_or(""));
  Image image = embedded::bind_image(std::move(route.draft.graph()), symbols, static_cast<int>(inputs.size()), states);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    require(!signature.depends_on_values(i, symbols),
            "what it does depends on the value of input '{}'; make that a constant", signature.inputs[i].name);
  return Sources(engine, name, inputs, std::move(image)).all();
}

}  // namespace legato
