#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Value* likelihood_loss(Call& n, Value* log_shares) {
  Value* labels = n.cast(n[1], DType::i64);
  Value* counts = n.filled({DType::boolean, labels->shape()}, 1);
  if (const auto ignored = n.find<Index>("ignore_index")) {
    counts = n.logical_not(n.equal(labels, n.constant(Tensor::scalar(*ignored))));
    labels = n.select(counts, labels, 0.0);
  }
  Value* weights = n.has(2) ? n.gather(n.widened(n[2]), labels, 0) : n.scalar(log_shares->dtype(), 1.0);
  Value* picked = n.remove_axis(n.gather_along(log_shares, n.insert_axis(labels, 1), 1), 1);
  Value* loss = n.mul(n.unary(op::Unary::neg, picked), weights);

  const auto counted = [&](Value* x) { return n.select(counts, x, 0.0); };
  const auto total = [&](Value* x) {
    return n.remove_axis(n.reduce(op::Reduce::sum, n.flattened(counted(x)), {0}), 0);
  };
  enum Reduction : std::uint8_t { mean, sum, none };
  const std::size_t reduction = n.choice("reduction", {"mean", "sum", "none"});
  loss = reduction == none ? counted(loss) : total(loss);
  return n.cast(reduction == mean ? n.div(loss, total(weights)) : loss, n[0]->dtype());
}

Values cross_entropy_loss(Call& n) {
  Value* log_shares = n.make(op::Softmax{{1, 2}, true}, {n.widened(n[0])});
  return {likelihood_loss(n, log_shares), n.cast(log_shares, n[0]->dtype())};
}

}  // namespace

void add_losses(Table& table) {
  table["NegativeLogLikelihoodLoss"] = [](Call& n) { return likelihood_loss(n, n.widened(n[0])); };
  table["SoftmaxCrossEntropyLoss"] = cross_entropy_loss;
}

}  // namespace legato::onnx
