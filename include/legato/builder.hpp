// Models built in code, from OpenVINO's operators.
#pragma once

#include <legato/legato.hpp>
#include <variant>

#pragma GCC visibility push(default)
namespace legato {

/// Each call checks its node and works out the results' types and shapes. One that throws adds nothing.
/// A tensor is a `Port`, of which only the name counts.
class ModelBuilder {
 public:
  /// A `Model` is the body of a loop.
  using Attribute = std::variant<Index, double, std::string, Extents, std::vector<double>, Model>;
  using Attributes = std::map<std::string, Attribute>;

  /// An operator's name means its revision in this operator set.
  explicit ModelBuilder(int opset = 3);
  ModelBuilder(ModelBuilder&&) noexcept;
  ModelBuilder& operator=(ModelBuilder&&) noexcept;
  ~ModelBuilder();

  /// The names that `node` takes.
  static std::vector<std::string> operators();

  /// An axis of -1 is open.
  Port input(const std::string& name, DType dtype, const Extents& shape);
  /// It is copied, and becomes one of the model's weights.
  Port constant(const TensorView& value, const std::string& name = {});
  /// The node's results. The first has its name, and the others ".1", ".2" and so on after that.
  std::vector<Port> node(const std::string& type, const std::vector<Port>& inputs, const Attributes& attributes = {},
                         const std::string& name = {});
  /// A state as the last step left it. At first, and after a reset, it is `initial`.
  Port read_state(const std::string& name, const Port& initial);
  void assign_state(const std::string& name, const Port& value);

  Model model(const std::vector<Port>& outputs) const;

 private:
  class Work;
  Work& work() const;
  std::unique_ptr<Work> work_;
};

}  // namespace legato
#pragma GCC visibility pop
