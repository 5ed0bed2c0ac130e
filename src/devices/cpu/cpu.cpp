#include "devices/cpu/cpu.hpp"

#include <ranges>

#include "devices/cpu/executable.hpp"
#include "devices/cpu/targets.hpp"

namespace legato::cpu {
namespace {

Arithmetic arithmetic_named(std::string_view precision) {
  return precision == "int16"  ? Arithmetic::int16
         : precision == "int8" ? Arithmetic::int8
         : precision == "bf16" ? Arithmetic::bf16
                               : Arithmetic::plain;
}

class Cpu final : public Device {
 public:
  Cpu(std::optional<Target> wanted, std::string algorithms, Arithmetic precision)
      : wanted_(wanted), algorithms_(std::move(algorithms)), precision_(precision) {
    use(wanted ? *wanted : supported_targets().front());
  }

  std::string description() const override { return fmt::format("cpu ({})", target_.name); }
  bool wants_vector_rules() const override { return true; }
  void keep_weights_small() override { machine_->keeps_weights_small = true; }
  void set_precision(const std::string& layer, std::string_view precision) override {
    layer_precisions_[layer] = arithmetic_named(precision);
  }

  std::unique_ptr<Executable> lower(Graph graph, const Dim& streams) override {
    return restore(Draft(std::move(graph)), streams);
  }
  std::unique_ptr<Executable> restore(Draft draft, const Dim& streams) override {
    return std::make_unique<CpuExecutable>(std::move(draft), streams, *machine_, *store_);
  }

  /// Nothing of this machine has a say, so the file is the same wherever it is made.
  void aim_at(std::string_view name) override {
    const bool is_zen5 = name == "zen5";
    const auto target = std::ranges::find(all_targets(), is_zen5 ? "avx512" : name, &Target::name);
    require(target != all_targets().end(), "there is no target '{}'; the targets are zen5, {}", name,
            comma_list(std::views::transform(all_targets(), &Target::name)));
    use(*target);
    if (machine_->algorithms != Machine::eager) machine_->own_cache = target->name == "avx512" ? 1 << 20 : 512 << 10;
    machine_->shared_cache = 32 << 20;
    machine_->adds_beside_multiplies = machine_->has_bf16_dots = is_zen5;
    machine_->has_integer_dots = target->name == "avx512";
  }

  Tuning tuning() const override {
    const Machine& own = *machine_;
    return {std::string(target_.name),
            {own.kernels.lanes, own.kernels.panel_width, own.algorithms, own.own_cache, own.shared_cache,
             own.adds_beside_multiplies, store_->arithmetics(), own.has_integer_dots, own.has_bf16_dots}};
  }

  bool adopt(const Tuning& tuning) override {
    enum Number : std::uint8_t {
      lanes,
      panel_width,
      algorithms,
      own_cache,
      shared_cache,
      may_cross,
      arithmetics,
      integer_dots,
      bf16_dots
    };
    const std::vector<Target> targets = wanted_ ? std::vector{*wanted_} : supported_targets();
    const auto target = std::ranges::find(targets, tuning.target, &Target::name);
    const Extents& numbers = tuning.numbers;
    if (target == targets.end() || numbers.size() != bf16_dots + 1) return false;
    const Machine here(*target->kernels, algorithms_);
    const auto uses = [&](Arithmetic arithmetic) {
      return (numbers[arithmetics] >> static_cast<Index>(arithmetic) & 1) != 0;
    };
    const bool lacks_dots = ((uses(Arithmetic::int8) || uses(Arithmetic::bytes)) && !here.has_integer_dots) ||
                            (uses(Arithmetic::bf16) && !here.has_bf16_dots);
    const auto is_cache = [](Index bytes) { return bytes > 0 && bytes <= 1 << 30; };
    // Without the adders for them, crossed products would take a third longer at every call.
    const bool would_be_slow =
        uses(Arithmetic::crossed) && here.algorithms == Machine::fastest && !here.adds_beside_multiplies;
    if (numbers[lanes] != here.kernels.lanes || numbers[panel_width] != here.kernels.panel_width ||
        numbers[algorithms] != here.algorithms || !is_cache(numbers[own_cache]) || !is_cache(numbers[shared_cache]) ||
        would_be_slow || lacks_dots)
      return false;
    use(*target);
    machine_->own_cache = numbers[own_cache];
    machine_->shared_cache = numbers[shared_cache];
    machine_->adds_beside_multiplies &= numbers[may_cross] != 0;
    machine_->has_integer_dots &= numbers[integer_dots] != 0;
    machine_->has_bf16_dots &= numbers[bf16_dots] != 0;
    return true;
  }

 private:
  /// Before anything is lowered.
  void use(Target target) {
    const bool keeps_weights_small = machine_ && machine_->keeps_weights_small;
    target_ = target;
    machine_ = std::make_unique<Machine>(*target.kernels, algorithms_);
    machine_->keeps_weights_small = keeps_weights_small;
    machine_->precision = precision_;
    machine_->layer_precisions = &layer_precisions_;
    store_ = std::make_unique<WeightStore>(*target.kernels);
  }

  std::optional<Target> wanted_;
  std::string algorithms_;
  Arithmetic precision_;
  std::map<std::string, Arithmetic> layer_precisions_;
  Target target_{};
  std::unique_ptr<Machine> machine_;
  std::unique_ptr<WeightStore> store_;
};

}  // namespace

DeviceKind kind() {
  const auto open = [](const DeviceOptions& given, std::string_view precision) -> std::unique_ptr<Device> {
    const auto option = [&](const char* name) { return given.contains(name) ? given.at(name) : ""; };
    return std::make_unique<Cpu>(chosen_target(option("target")), option("algorithms"), arithmetic_named(precision));
  };
  return {{{"target", "The instruction set, such as avx2. By default it is LEGATO_CPU_TARGET, or else the best."},
           {"algorithms",
            "'fastest' (the default), 'plain' for sums of their terms in order, or 'eager' to test the others on small "
            "models."}},
          open,
          {"f32", "bf16", "int16", "int8"}};
}

}  // namespace legato::cpu
