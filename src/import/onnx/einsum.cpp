// Einstein summation, as a matrix product for each operand after the first.
#include <cctype>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

/// A letter for each axis. Those under an ellipsis count up to -1, which aligns them as broadcasting does.
using Labels = std::vector<int>;

constexpr std::string_view kEllipsis = "...";

Labels labels_of(std::string_view term, int unnamed_axes) {
  Labels labels;
  const std::size_t ellipsis = term.find(kEllipsis);
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels = joined(labels, axis_range(-unnamed_axes, 0));
      i += kEllipsis.size() - 1;
      continue;
    }
    const auto letter = static_cast<unsigned char>(term[i]);
    require(std::isalpha(letter) != 0, "'{}' is not letters with at most one ellipsis", term);
    labels.push_back(letter);
  }
  return labels;
}

template <class Predicate>
Labels those(Labels labels, const Predicate& is_wanted) {
  std::erase_if(labels, std::not_fn(is_wanted));
  return labels;
}

struct Term {
  Value* value;
  Labels labels;

  bool has(int label) const { return contains(labels, label); }
  int axis_of(int label) const { return static_cast<int>(std::ranges::find(labels, label) - labels.begin()); }
  Shape lengths(const Labels& some) const { return permuted(value->shape(), axes_of(some)); }
  Value* arranged(Builder& b, const Labels& order) const { return b.transpose(value, axes_of(order)); }

  /// Takes the diagonal wherever a label comes twice.
  void merge_repeats(Builder& b) {
    for (int axis = value->rank() - 1; axis > 0; --axis) {
      const int first = axis_of(labels[axis]);
      if (first == axis) continue;
      const Dim length = value->dim(axis);
      require(may_equal(value->dim(first), length), "{} has no diagonal", value->type);
      Value* pairs = b.move_axis(b.move_axis(value, axis, -1), first, -1);
      pairs = b.reshape(pairs, joined(part(pairs->shape(), 0, pairs->rank() - 2), {length * length}));
      value = b.move_axis(b.gather(pairs, b.mul(b.iota(length), b.scalar(DType::i64, length + 1)), -1), -1, first);
      labels.erase(labels.begin() + axis);
    }
  }

  void sum_all_but(Builder& b, const Labels& needed) {
    const auto is_needed = [&](int label) { return contains(needed, label); };
    Value* sums = b.reduce(op::Reduce::sum, value, axes_of(those(labels, std::not_fn(is_needed))));
    const Labels kept = those(labels, is_needed);
    *this = {b.reshape(sums, lengths(kept)), kept};
  }

 private:
  Axes axes_of(Labels some) const {
    for (int& label : some) label = axis_of(label);
    return some;
  }
};

/// Multiplies two terms, and sums over the labels that are not needed later.
Term contract(Builder& b, Term left, Term right, const Labels& needed) {
  left.sum_all_but(b, joined(needed, right.labels));
  right.sum_all_but(b, joined(needed, left.labels));
  const Labels batch = those(left.labels, [&](int label) { return right.has(label) && contains(needed, label); });
  const Labels summed = those(left.labels, [&](int label) { return !contains(needed, label); });
  const Labels rows = those(left.labels, [&](int label) { return !right.has(label); });
  const Labels columns = those(right.labels, [&](int label) { return !left.has(label); });

  const Shape depth = broadcast(left.lengths(summed), right.lengths(summed));
  const auto matrices = [&](const Term& term, const Labels& order, const Shape& outer, const Shape& inner) {
    const Shape leading = term.lengths(batch);
    Value* whole = b.broadcast(term.arranged(b, joined(batch, order)), joined(leading, joined(outer, inner)));
    return b.reshape(whole, joined(leading, {product(outer), product(inner)}));
  };
  Value* first = matrices(left, joined(rows, summed), left.lengths(rows), depth);
  Value* second = matrices(right, joined(summed, columns), depth, right.lengths(columns));
  Value* y = summed.empty() ? b.mul(first, second) : b.matmul(first, second);
  return {b.reshape(y, joined(part(y->shape(), 0, batch.size()), joined(left.lengths(rows), right.lengths(columns)))),
          joined(batch, joined(rows, columns))};
}

std::vector<Term> read_terms(Call& n, std::string_view list) {
  require(std::cmp_equal(std::ranges::count(list, ',') + 1, n.input_count()), "'{}' does not name {} inputs", list,
          n.input_count());
  std::vector<Term> terms;
  for (Value* input : n.all_inputs()) {
    const std::string_view text = list.substr(0, list.find(','));
    list.remove_prefix(std::min(text.size() + 1, list.size()));
    const Labels labels = labels_of(text, input->rank() - static_cast<int>(labels_of(text, 0).size()));
    require(std::ssize(labels) == input->rank(), "'{}' does not name the axes of {}", text, input->type);
    terms.push_back({n.widened(input), labels});
  }
  return terms;
}

/// Without an arrow, the ellipsis and then the letters that come once, in alphabetical order.
Labels output_labels(std::optional<std::string_view> text, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all = joined(all, term.labels);
  std::ranges::sort(all);
  const int unnamed_axes = all.empty() ? 0 : std::max(-all.front(), 0);
  if (!text) {
    return joined(axis_range(-unnamed_axes, 0),
                  those(all, [&](int label) { return label > 0 && std::ranges::count(all, label) == 1; }));
  }
  const Labels labels = labels_of(*text, unnamed_axes);
  const auto is_valid = [&](int label) { return contains(all, label) && std::ranges::count(labels, label) == 1; };
  require(std::ranges::all_of(labels, is_valid), "the output '{}' repeats a letter, or has one that no input has",
          *text);
  return labels;
}

Value* einsum(Call& n) {
  auto text = n.get<std::string>("equation");
  std::erase(text, ' ');
  const std::string_view equation = text;
  const std::size_t arrow = equation.find("->");
  std::vector<Term> terms = read_terms(n, equation.substr(0, arrow));
  const Labels output =
      output_labels(arrow == std::string_view::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), terms);

  for (Term& term : terms) term.merge_repeats(n);
  Term result = terms.front();
  for (std::size_t i = 1; i < terms.size(); ++i) {
    Labels needed = output;
    for (const Term& later : part(terms, i + 1, terms.size())) needed = joined(needed, later.labels);
    result = contract(n, result, terms[i], needed);
  }
  result.sum_all_but(n, output);
  return n.cast(result.arranged(n, output), n[0]->dtype());
}

}  // namespace

void add_einsum(Table& table) { table["Einsum"] = einsum; }

}  // namespace legato::onnx
