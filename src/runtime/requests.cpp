// Calls that return before they have run.
#include "runtime/engine.hpp"
#include "runtime/threads.hpp"

namespace legato {
namespace {

/// A call with inputs of its own.
std::shared_ptr<std::packaged_task<Outputs()>> new_request(const Program& program, const DeviceMemory* memory,
                                                           const Inputs& inputs) {
  std::vector<std::string> names;
  std::vector<Tensor> tensors;
  const auto keep = [&](const TensorView& input) {
    require(input.data != nullptr || input.size() == 0, "input {} has no data", tensors.size());
    tensors.push_back(copy_to_host(memory, input));
  };
  std::ranges::for_each(inputs.ordered(), keep);
  for (const NamedInput& input : inputs.named()) {
    names.emplace_back(input.name);
    keep(input.tensor);
  }
  return std::make_shared<std::packaged_task<Outputs()>>(
      [program, names = std::move(names), tensors = std::move(tensors)] {
        if (names.empty()) return program.run(std::vector<TensorView>(tensors.begin(), tensors.end()));
        std::vector<NamedInput> named(names.size());
        for (std::size_t i = 0; i < names.size(); ++i) named[i] = {names[i], tensors[i]};
        return program.run(named);
      });
}

}  // namespace

std::future<Outputs> Program::run_async(const Inputs& inputs) const {
  const auto request = new_request(*this, engine_->memory(), inputs);
  std::future<Outputs> result = request->get_future();
  in_background([request] { (*request)(); });
  return result;
}

void Program::run_async(const Inputs& inputs, std::function<void(std::future<Outputs>)> done) const {
  require(done != nullptr, "the callback is empty");
  in_background([request = new_request(*this, engine_->memory(), inputs), done = std::move(done)] {
    (*request)();
    done(request->get_future());
  });
}

}  // namespace legato
