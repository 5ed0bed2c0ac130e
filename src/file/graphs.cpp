// Tensors, operators and graphs in a compiled file.
#include "file/codec.hpp"
#include "graph/elements.hpp"
#include "graph/patterns.hpp"

namespace legato::file {
namespace {

struct TensorRecord {
  DType dtype = DType::f32;
  Extents shape;
  Index offset = 0;

  auto fields() { return std::tie(dtype, shape, offset); }
};

struct NodeRecord {
  Op op;
  std::string name;
  Axes inputs;  ///< Values are numbered in the order in which they are made.

  auto fields() { return std::tie(op, name, inputs); }
};

struct GraphRecord {
  std::vector<NodeRecord> nodes;
  Axes outputs, next_states;

  auto fields() { return std::tie(nodes, outputs, next_states); }
};

struct StoredRecord {
  Type type;
  Section recipe;  ///< A graph that gives the elements. It knows nothing of kernels, so it lasts.
  std::optional<std::pair<Tensor, Extents>> packing;

  auto fields() { return std::tie(type, recipe, packing); }
};

Axes numbers_of(const Values& values) {
  Axes numbers;
  for (const Value* value : values) numbers.push_back(value->id);
  return numbers;
}

/// Takes the elements out of their packed block if that gives them exactly, and else has them as they are.
Graph recipe_for(const op::Stored& stored) {
  const Tensor elements = stored.read();
  Graph recipe;
  Builder b(recipe);
  if (stored.packing && stored.packing->unpack) {
    Value* unpacked = b.reshape(stored.packing->unpack(b), stored.type.shape);
    const auto is_exact = [&](const Tensor& again) {
      if (elements.dtype() != DType::f32)
        return std::equal(again.data(), again.data() + again.bytes(), elements.data());
      return std::ranges::equal(again.as<float>(), elements.as<float>(), [](float a, float b) {
        return a == b || std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
      });
    };
    if (stored.packing->is_rounded || is_exact(unpacked->evaluate())) recipe.outputs = {unpacked};
  }
  if (recipe.outputs.empty()) {
    const bool may_narrow = elements.dtype() == DType::f32 && elements.size() >= kFewestHalves;
    const auto halves = may_narrow ? as_exact_halves(elements) : std::nullopt;
    recipe.outputs = {b.cast(b.constant(halves.value_or(elements)), elements.dtype())};
  }
  recipe.prune();
  return recipe;
}

Tensor cook(const Section& section, const Type& type) {
  const auto recipe = decode<Graph>(section);
  require(recipe.outputs.size() == 1 && recipe.outputs[0]->type == type, "{}: it is damaged: a constant is not {}",
          section.image->name, type);
  return recipe.outputs[0]->evaluate();
}

}  // namespace

void Writer::put(const Tensor& tensor) { put(TensorRecord{tensor.dtype(), tensor.shape(), heap_.place(tensor)}); }

void Reader::get(Tensor& tensor) {
  TensorRecord record;
  get(record);
  const TensorView view(record.dtype, record.shape, nullptr);
  require(record.offset >= kLine && record.offset % kLine == 0 &&
              static_cast<Index>(view.bytes()) <= image_->size - record.offset,
          "{} cannot be at offset {}", view, record.offset);
  tensor = Tensor(record.dtype, std::move(record.shape), {image_->bytes, image_->bytes.get() + record.offset});
}

void Writer::put(const Op& op) {
  Frame outer = std::exchange(frame_, {});
  put(name_of(op));
  std::visit([&](const auto& actual) { put(actual); }, op);
  end_message(std::move(outer));
}

void Reader::get(Op& op) {
  constexpr auto kNames = []<class... Kinds>(std::type_identity<std::variant<Kinds...>>) {
    return std::array{Kinds::name...};
  }(std::type_identity<Op>());
  const protozero::pbf_reader outer = begin_message();
  std::string_view name;
  get(name);
  require(contains(kNames, name), "it has the unknown operator '{}'", name);
  get_alternative(op, std::ranges::find(kNames, name) - kNames.begin());
  end_message(outer);
}

void Writer::put(const op::Stored& stored) {
  StoredRecord record{stored.type, encode(heap_, recipe_for(stored))};
  if (stored.packing && !stored.packing->form.empty()) record.packing = {stored.packing->block, stored.packing->form};
  put(record);
}

void Reader::get(op::Stored& stored) {
  StoredRecord record;
  get(record);
  require(record.type.is_static(), "a constant is {}", record.type);
  stored = {record.type, [recipe = record.recipe, type = record.type] { return cook(recipe, type); }};
  if (record.packing && image_->is_tuned)
    stored.packing =
        std::make_shared<Packing>(Packing{std::move(record.packing->first), std::move(record.packing->second)});
}

void Writer::put(const Graph& graph) {
  GraphRecord record{{}, numbers_of(graph.outputs), numbers_of(graph.next_states)};
  for (const Node* node : graph.nodes()) record.nodes.push_back({node->op, node->name, numbers_of(node->inputs)});
  put(record);
}

void Reader::get(Graph& graph) {
  GraphRecord record;
  get(record);
  Values made;
  const auto values_of = [&](const Axes& numbers) {
    Values values;
    values.reserve(numbers.size());
    for (const int number : numbers) {
      require(number >= 0 && number < std::ssize(made), "value {} is read before it is made", number);
      values.push_back(made[number]);
    }
    return values;
  };
  for (NodeRecord& node : record.nodes) {
    Node& added = within([&] { return node.name; },
                         [&]() -> Node& { return graph.add(std::move(node.op), values_of(node.inputs), node.name); });
    require(!added.outputs.empty(), "{} gives nothing", node.name);
    for (Value& output : added.outputs) made.push_back(&output);
  }
  graph.outputs = values_of(record.outputs);
  graph.next_states = values_of(record.next_states);
  graph.prune();
}

}  // namespace legato::file
