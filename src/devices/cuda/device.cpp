// The cuda device, as a plug-in.
#include <charconv>
#include <legato/legato.hpp>

#include "devices/cuda/binder.hpp"
#include "plan/stream_axis.hpp"
#include "rewrite/rewrite.hpp"

namespace legato::cuda {
namespace {

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(Graph graph, bool takes_groups, std::set<std::string> exact, Context& context)
      : graph_(std::move(graph)),
        takes_groups_(takes_groups),
        lowering_(graph_, context.settings, std::move(exact)),
        context_(context) {}

  bool takes_groups() const override { return takes_groups_; }

  std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) override {
    const BoundGraph bound(graph_, symbols);
    auto plan = std::make_unique<Steps>(context_);
    plan->regions = regions;
    plan->outputs = types_for_one_stream(bound, graph_.outputs);
    plan->set_states(states, types_for_one_stream(bound, graph_.next_states));
    Binder(graph_, bound, lowering_, context_, *plan).encode();
    return plan;
  }

 private:
  Graph graph_;
  bool takes_groups_;
  Lowering lowering_;
  Context& context_;
};

class Cuda final : public Device {
 public:
  Cuda(int number, const Settings& settings) : context_(open_gpu(number), settings) {}

  std::string description() const override { return fmt::format("cuda ({})", context_.gpu->name()); }
  const DeviceMemory* memory() const override { return context_.gpu.get(); }

  std::unique_ptr<Executable> lower(Graph graph, const Dim& streams) override {
    // A spectrum has too wide a range for 16 bits.
    std::set<std::string> transforms;
    for (const Node* node : graph.nodes())
      if (op_as<op::Dft>(node->op)) transforms.insert(node->name);
    rewrite_for_kernels(graph, joined(product_rules(), {every_dft_as_products()}));
    const bool takes_groups = add_stream_axis(graph, streams);
    return std::make_unique<GpuExecutable>(std::move(graph), takes_groups, std::move(transforms), context_);
  }

 private:
  Context context_;
};

/// The position of an option's value among those that it may have. The first is the default.
int choice(const DeviceOptions& given, const std::string& option, const std::vector<std::string>& values) {
  if (!given.contains(option)) return 0;
  require(contains(values, given.at(option)), "the option '{}' is one of {}, not '{}'", option, comma_list(values),
          given.at(option));
  return static_cast<int>(std::ranges::find(values, given.at(option)) - values.begin());
}

std::unique_ptr<Device> open(const DeviceOptions& given, std::string_view precision) {
  const std::string text = given.contains("gpu") ? given.at("gpu") : "0";
  int number = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  require(number >= 0 && end == text.data() + text.size(), "the option 'gpu' is a number from 0 up, not '{}'", text);
  const Settings settings{
      .libraries = static_cast<Settings::Libraries>(choice(given, "libraries", {"auto", "always", "never", "insist"})),
      .products = precision == "f16"    ? DType::f16
                  : precision == "bf16" ? DType::bf16
                                        : DType::f32,
      .allows_tf32 = precision == "tf32",
      .allows_host = choice(given, "host", {"on", "off"}) == 0};
  return std::make_unique<Cuda>(number, settings);
}

DeviceKind kind() {
  return {{{"gpu", "Its number, from 0."},
           {"host", "With 'off', it refuses the operators that it would leave to the host."},
           {"libraries",
            "Where cuBLASLt and cuDNN do products: 'auto' (the default), or 'always', 'never' or 'insist' for tests."}},
          open,
          {"f32", "tf32", "f16", "bf16"}};
}

}  // namespace
}  // namespace legato::cuda

LEGATO_DEVICE(legato::cuda::kind)
