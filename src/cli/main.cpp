// The command line: flags, help and exit codes. CLI11 is slow to compile, so only this file includes it.
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <legato/legato.hpp>
#include <new>
#include <sstream>
#include <string>

#include "errors.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;
constexpr int signal_status = 128;  // Plus its number, as in a shell.
constexpr int most_samples = 1 << 28;

CLI::Validator between(int least, int most) { return CLI::Range(least, most).description(""); }

void add_model(CLI::App& verb, ModelArguments& model, const std::string& default_state) {
  verb.add_option("MODEL", model.path, "An ONNX file, the .xml file of OpenVINO IR, or a compiled .legato file")
      ->required()
      ->type_name("");
  verb.add_flag("--json", model.prints_json, "Print the result as JSON");
  const auto add = [&](const char* flag, const char* value_name, auto& value, const std::string& help) {
    return verb.add_option(flag, value, help)->type_name(value_name)->allow_extra_args(false)->group("MODEL OPTIONS");
  };
  model.finds_state = default_state == "auto";
  add("--device", "NAME", model.device, "Where to run, such as cpu (the default) or reference");
  add("--precision", "NAME", model.precision,
      "f32 (the default), bf16, int16 or int8; or fixed, for verbs with SAMPLES");
  add("--weights", "f32|f16", model.weights, "With f16, the weights are rounded to that; sums stay in f32");
  add("--threads", "N", model.threads, "The most threads to use (default: chosen from the work)")
      ->check(between(0, 4096));
  add("--shape", "NAME=1,576", model.shapes, "Fix an input's shape; repeatable");
  add("--set", "NAME=VALUE", model.constants, "Fix a scalar input at compile time; repeatable");
  add("--state", "auto|none|IN=OUT", model.state,
      "Outputs that feed inputs on the next call; repeatable (default: " + default_state + ")");
}

CLI::Option* add_choice(CLI::App& verb, const char* flag, std::optional<std::string>& value,
                        const std::vector<std::string>& choices, const std::string& help) {
  return verb.add_option(flag, value, help)
      ->type_name(fmt::format("{}", fmt::join(choices, "|")))
      ->check(CLI::IsMember(choices).description(""));
}

void add_images(CLI::App& verb, ImageArguments& images) {
  for (CLI::Option* option :
       {verb.add_option("--pixels", images.pixels, "What the model takes: 0..255, 0..1, -1..1, imagenet or MEAN/SCALE")
            ->type_name("VALUES"),
        add_choice(verb, "--resize", images.resize, {"stretch", "crop"}, "How to fit an image of another size"),
        add_choice(verb, "--background", images.background, {"black", "white"}, "What is behind transparent pixels"),
        verb.add_flag("--bgr", images.is_bgr, "The model takes blue first")})
    option->group("IMAGES");
}

/// For the verbs that take no samples.
void refuse_fixed_point(CLI::App& verb) {
  verb.get_option("--precision")->check([](const std::string& precision) {
    return precision == "fixed" ? "first make a file with `legato compile MODEL SAMPLES --precision fixed`" : "";
  });
}

void add_input_files(CLI::App& verb, InputArguments& inputs) {
  verb.add_option("INPUTS", inputs.files, ".npy, .npz, PNG or JPEG files, as NAME=FILE or in the model's order")
      ->type_name("");
  add_images(verb, inputs.images);
}

void add_audio(CLI::App& verb, AudioArguments& audio) {
  const auto add = [&](const char* flag, const char* value_name, auto& value, int least, const std::string& help) {
    return verb.add_option(flag, value, help)->type_name(value_name)->check(between(least, most_samples));
  };
  for (CLI::Option* option :
       {add("--chunk", "N", audio.chunk, 1, "New samples per call (default: the input's size less the context)"),
        add("--context", "N", audio.context, 0, "Give the last N samples again before each chunk"),
        add("--rate", "HZ", audio.rate, 1, "The model's sample rate, needed unless the audio is at 16 kHz"),
        add("--channel", "N", audio.channel, 0, "Take this channel, counted from 0 (default: the mean of all)"),
        add_choice(verb, "--pcm", audio.pcm, {"s16le", "f32le"}, "The audio is raw mono samples at the model's rate"),
        add_choice(verb, "--stft", audio.stft, {"hann", "sqrt-hann"}, "The model takes spectra under this window")
            ->excludes("--context")})
    option->group("AUDIO");
}

void add_fixed_point(CLI::App& verb, SampleArguments& samples) {
  const auto add = [&](const char* flag, const char* value_name, auto& value, const std::string& help) {
    verb.add_option(flag, value, help)->type_name(value_name)->allow_extra_args(false)->group("FIXED POINT");
  };
  add("--input-scale", "NAME=STEPS", samples.input_scales,
      "The steps that make 1 (default: from the samples); repeatable");
  add("--state-range", "NAME=LARGEST", samples.state_ranges,
      "What a state must hold (default: from the samples); repeatable");
  add("--weight-bits", "16|8", samples.fixed.weight_bits, "Of the weights (default: 16)");
  add("--table-error", "E", samples.fixed.table_error, "Of activations, as a share of their range (default: 1e-4)");
  add("--table-segments", "N", samples.fixed.table_segments, "The most that a table may have (default: 128)");
}

CLI::Option* add_samples(CLI::App& verb, SampleArguments& samples) {
  add_audio(verb, samples);
  add_images(verb, samples.images);
  add_fixed_point(verb, samples);
  return verb
      .add_option("SAMPLES", samples.files,
                  "Audio, images, or .npy and .npz files of one call or of many, stacked; all make one stream")
      ->type_name("");
}

void add_destination(CLI::App& verb, CompileArguments& arguments) {
  verb.add_option("--time-axis", arguments.time_axes,
                  "Make a model for whole sequences stream along this axis; repeatable")
      ->type_name("NAME=AXIS")
      ->allow_extra_args(false);
  verb.add_option("--target", arguments.target,
                  "Where it is to start soonest: zen5, avx512, avx2, sse2 or neon (default: here)")
      ->type_name("NAME");
  verb.add_option("-o,--output", arguments.output, "Where to save it (default: the model's path with .legato)")
      ->type_name("FILE.legato");
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("run", "Run a model once on NumPy files or images");
  add_model(verb, arguments.model, "none");
  add_input_files(verb, arguments.inputs);
  verb.add_option("-o,--output", arguments.output, "Save the outputs instead of printing a summary")
      ->type_name("FILE.npz");
  verb.footer("Example: legato run resnet.onnx cat.jpg --pixels imagenet --resize crop -o scores.npz");
  verb.callback([&] { run(arguments); });
}

void add_stream(CLI::App& app, StreamArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("stream", "Feed audio to a model chunk by chunk");
  add_model(verb, arguments.model, "auto");
  verb.add_option("AUDIO", arguments.audio, "An audio file, or - for standard input")->required()->type_name("");
  add_audio(verb, arguments);
  verb.add_option("--segments", arguments.segment_threshold,
                  "Print only when the first output, a speech probability, is above the threshold")
      ->type_name("THRESHOLD")
      ->expected(0, 1)
      ->default_str("0.5")
      ->check(CLI::Number.description(""));
  verb.add_flag("--time-axis", arguments.has_time_axis,
                "The model is for whole sequences; make it stream along its samples")
      ->excludes("--context", "--segments", "--stft");
  verb.validate_optional_arguments();  // Or a bare --segments would take the next file name as its threshold.
  verb.add_option("-o,--output", arguments.output,
                  "Save all outputs as .npz, or the first as audio: .wav, .flac, .ogg, or - for raw samples")
      ->type_name("FILE");
  verb.footer(
      "Example: legato stream vad.onnx talk.wav --chunk 512 --context 64 --segments\n"
      "Example: legato stream gtcrn.onnx noisy.flac --stft sqrt-hann -o clean.wav");
  verb.callback([&] { stream(arguments); });
}

void add_compile(CLI::App& app, CompileArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("compile", "Compile a model to one file that starts at once");
  add_model(verb, arguments.model, "auto");
  add_samples(verb, arguments.samples);
  add_destination(verb, arguments);
  verb.footer("Example: legato compile silero_vad.onnx --set sr=16000 --shape input=1,576 -o vad.legato");
  verb.callback([&] { compile(arguments); });
}

void add_quantize(CLI::App& app, QuantizeArguments& arguments) {
  CLI::App& verb =
      *app.add_subcommand("quantize", "Compile a model with each layer as narrow as an error budget allows");
  add_model(verb, arguments.model, "auto");
  add_samples(verb, arguments.samples)->required();
  verb.add_option("--max-error", arguments.max_error, "The largest relative L2 error of an output (default: 1e-2)")
      ->type_name("E");
  add_destination(verb, arguments);
  verb.footer("Example: legato quantize silero_vad.onnx talk.wav --chunk 512 --context 64 -o vad.legato");
  verb.callback([&] { quantize(arguments); });
}

void add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("export", "Write a fixed-point program as C for a microcontroller");
  add_model(verb, arguments.model, "auto");
  add_samples(verb, arguments.samples);
  verb.add_flag("--embedded", "A constant image and a freestanding runtime")->required();
  verb.add_option("--name", arguments.name, "What its files and C names start with (default: model)")
      ->type_name("NAME");
  verb.add_option("-o,--output", arguments.folder, "Where to write the files")->type_name("FOLDER")->required();
  verb.footer("Example: legato export --embedded policy.onnx observations.npy --name policy -o firmware/policy");
  verb.callback([&] { export_image(arguments); });
}

void add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("inspect", "Show a model's ports and operators, and its plan and memory");
  add_model(verb, arguments.model, "auto");
  verb.add_option("--html", arguments.html, "Also write a page with the graph, the memory over time and a profile")
      ->type_name("FILE.html");
  verb.footer("Example: legato inspect vad.legato --html vad.html");
  verb.callback([&] { inspect(arguments); });
}

void add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("bench", "Time loading, compiling and calling a model");
  add_model(verb, arguments.model, "auto");
  add_input_files(verb, arguments.inputs);
  CLI::Option* seconds = verb.add_option("--seconds", arguments.seconds, "How long to keep calling (default: 1)")
                             ->type_name("S")
                             ->check(CLI::Range(0.0, 1e6).description(""));
  verb.add_option("--calls", arguments.calls, "Time this many calls instead")
      ->type_name("N")
      ->check(between(1, 1 << 30))
      ->excludes(seconds);
  verb.add_flag("--profile", arguments.profile, "Then show where the time goes, node by node");
  verb.add_option("--trace", arguments.trace, "Then write one call's steps as a Chrome trace")->type_name("FILE.json");
  verb.footer("Inputs without a file get seeded values.\nExample: legato bench silero_vad.onnx --shape input=1,576");
  verb.callback([&] { bench(arguments); });
}

void add_check(CLI::App& app, CheckArguments& arguments) {
  CLI::App& verb = *app.add_subcommand("check", "Compare a device's results with the reference");
  add_model(verb, arguments.model, "auto");
  add_input_files(verb, arguments.inputs);
  verb.add_option("--steps", arguments.steps, "Consecutive calls (default: 1000 with states or a time axis, else 1)")
      ->type_name("N")
      ->check(between(1, 1 << 30));
  verb.add_option("--tolerance", arguments.tolerance, "The largest relative L2 error that passes (default: 1e-4)")
      ->type_name("E")
      ->check(CLI::NonNegativeNumber.description(""));
  verb.add_option("--seed", arguments.seed, "For the inputs that have no file (default: 0)")->type_name("N");
  verb.footer("Example: legato check denoiser.onnx --steps 10000");
  verb.callback([&] { check(arguments); });
}

void dispatch(int argc, char** argv) {
  CLI::App app("Runs ONNX and OpenVINO IR models, once or as streams.", "legato");
  app.set_version_flag("--version", "legato " + std::string(version()));
  app.require_subcommand(0, 1);
  app.footer("`legato VERB --help` describes a verb. A failure exits with 1, a malformed command with 2.");

  RunArguments run_arguments;
  StreamArguments stream_arguments;
  InspectArguments inspect_arguments;
  CompileArguments compile_arguments;
  QuantizeArguments quantize_arguments;
  ExportArguments export_arguments;
  BenchArguments bench_arguments;
  CheckArguments check_arguments;
  add_run(app, run_arguments);
  add_stream(app, stream_arguments);
  add_compile(app, compile_arguments);
  add_quantize(app, quantize_arguments);
  add_export(app, export_arguments);
  add_inspect(app, inspect_arguments);
  add_bench(app, bench_arguments);
  add_check(app, check_arguments);
  for (CLI::App* verb : app.get_subcommands({}))
    if (verb->get_option_no_throw("SAMPLES") == nullptr) refuse_fixed_point(*verb);

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw UsageError("give a verb");
  } catch (const CLI::Success& help_or_version) {
    std::ostringstream text;
    app.exit(help_or_version, text);
    fmt::print("{}{}", text.view(), text.view().ends_with('\n') ? "" : "\n");
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail("cannot write to standard output");
}

int report(int status, const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "legato: %s%s\n", message, status == usage_status ? " (see --help)" : "");
  return status;
}

}  // namespace
}  // namespace legato::cli

int main(int argc, char** argv) {
  namespace cli = legato::cli;
  try {
    cli::dispatch(argc, argv);
    return 0;
  } catch (const cli::UsageError& error) {
    return cli::report(cli::usage_status, error.what());
  } catch (const cli::Interruption& interruption) {
    return cli::report(cli::signal_status + interruption.signal, "interrupted");
  } catch (const std::bad_alloc&) {
    return cli::report(cli::failure_status, "out of memory");
  } catch (const std::exception& error) {
    return cli::report(cli::failure_status, error.what());
  }
}
