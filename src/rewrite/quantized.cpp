// Importers spell quantization out in reals. This pass finds the levels behind a product's operands, multiplies those,
// and gathers all scales after the sums.
#include <cmath>

#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"
#include "graph/patterns.hpp"
#include "rewrite/axes.hpp"
#include "rewrite/grids.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

using op::Binary;

/// Sums of so many products of levels are exact in f32, with room for a bias.
constexpr Index kMostRealTerms = 128;
constexpr double kLargestRealStart = 1 << 22;
constexpr double kSignedZero = 128;

/// (levels - zero) * scale
struct Grid {
  Value* levels;  ///< Of u8, like the scalar after it.
  Value* zero;
  float scale = 1;
};

/// clamp((product + start) * scale + bias, low, high), with constants that are by column or null.
struct Sums {
  Value* product;          ///< Of i32, or of f32 where that is exact.
  Value* start = nullptr;  ///< Of the same type. A zero point that is found during the run makes it no constant.
  Value* scale = nullptr;
  Value* bias = nullptr;
  float low = -INFINITY, high = INFINITY;

  bool is_limited() const { return low > -INFINITY || high < INFINITY; }
};

class Pass : Rebuild {
 public:
  explicit Pass(Graph& graph) : Rebuild(graph) {}

  void apply_to(const std::vector<Node*>& nodes) {
    run(nodes, [this](Node& node) {
      if (node.outputs.size() == 1 && node.output()->known == Value::at_run) visit(node.output());
    });
  }

 private:
  void visit(Value* y) {
    if (const auto rounding = rounding_behind(y)) return quantize(y, *rounding);
    if (y->made_by<op::Pool>() && y->made_by<op::Pool>()->kind == op::Pool::max && y->dtype() == DType::u8)
      return replace(y, largest(y, y->input(0)));
    if (y->dtype() != DType::f32 && y->dtype() != DType::f64 && y->dtype() != DType::i32) return;
    if (const auto grid = grid_of(y)) {
      // From here on it comes from the unsigned levels, so that the signed ones need not be made.
      if (y->made_by<op::Cast>() && y->dtype() == DType::f32 && y->input(0)->made_by<op::Quantize>() &&
          y->input(0)->dtype() == DType::i8)
        replace(y, centered(*grid));
      grids_.emplace(current(y), *grid);
      return;
    }
    const auto sums = y->made_by<op::MatMul>() || y->made_by<op::Conv>() ? multiply(y) : follow(y);
    if (!sums) return;
    Value* result = finished(*sums, y->dtype());
    result->users = y->users;
    sums_.insert_or_assign(result, *sums);
    replace(y, result);
  }

  Value* to_levels(Value* steps, Operand zero, DType dtype = DType::u8) {
    return make(op::Quantize(dtype),
                {steps, with_rank(zero.value ? zero.value : scalar(DType::f32, zero.number), steps->rank())});
  }

  Value* largest(const Value* pool, Value* levels) {
    return to_levels(make(pool->node->op, {cast(levels, DType::f32)}), 0.0);
  }

  template <class T>
  static std::optional<T> find(const std::unordered_map<const Value*, T>& all, const Value* value) {
    const auto found = all.find(value);
    return found == all.end() ? std::nullopt : std::optional(found->second);
  }

  /// The kernels take u8, which is i8 plus 128.
  std::optional<Grid> grid_of_levels(Value* levels) {
    if (levels->dtype() == DType::u8) return Grid{levels, scalar(DType::u8, 0.0)};
    if (levels->dtype() != DType::i8) return {};
    Value*& twin = unsigned_[levels];
    if (twin == nullptr) twin = to_levels(cast(levels, DType::f32), kSignedZero);
    return Grid{twin, scalar(DType::u8, kSignedZero)};
  }

  std::optional<Grid> grid_of(Value* y) {
    if (y->node->inputs.empty()) return {};
    auto grid = find(grids_, y->input(0));
    if (y->made_by<op::Cast>()) return !grid ? grid_of_levels(y->input(0)) : grid->scale == 1 ? grid : std::nullopt;
    if (!grid) return {};
    if (y->node->inputs.size() == 1 && moves(y->node->op, 0))
      return Grid{make(y->node->op, {grid->levels}), grid->zero, grid->scale};
    if (const auto* pool = y->made_by<op::Pool>(); pool && pool->kind == op::Pool::max)
      return Grid{largest(y, grid->levels), grid->zero, grid->scale};
    return y->made_by<Binary>() && product(y->input(1)->shape()) == 1 ? with_number(*grid, y) : std::nullopt;
  }

  std::optional<Grid> with_number(Grid grid, const Value* y) {
    const Binary::Kind kind = y->made_by<Binary>()->kind;
    const auto number = single_value(*y->input(1));
    const auto zero = single_value(*grid.zero);
    if (!number) {
      const auto point = find(grids_, y->input(1));
      const bool is_zero_point = kind == Binary::sub && grid.scale == 1 && point && point->scale == 1 && zero &&
                                 single_value(*point->zero) == zero;
      return is_zero_point ? std::optional(Grid{grid.levels, reshape(point->levels, {})}) : std::nullopt;
    }
    if (kind == Binary::mul && y->dtype() == DType::f32) {
      grid.scale *= static_cast<float>(*number);
      return std::isnormal(grid.scale) && grid.scale > 0 ? std::optional(grid) : std::nullopt;
    }
    if (!zero || (kind != Binary::add && kind != Binary::sub)) return {};
    const double moved = *zero + (kind == Binary::sub ? 1 : -1) * *number / grid.scale;
    if (!(std::abs(moved - std::clamp<double>(std::round(moved), 0, UINT8_MAX)) < 1e-3)) return {};
    return Grid{grid.levels, scalar(DType::u8, std::round(moved)), grid.scale};
  }

  Value* centered(const Grid& grid) {
    Value* levels = cast(grid.levels, DType::f32);
    return is_zeros(grid.zero) ? levels : sub(levels, cast(grid.zero, DType::f32));
  }

  std::optional<Sums> multiply(Value* y) {
    const auto x = find(grids_, y->input(0));
    if (!x) return {};
    const auto* conv = y->made_by<op::Conv>();
    const int columns = conv ? 0 : y->rank() - 1;
    const auto by_column = [&](Value* vector) { return along(vector, column_axis(y).value(), y->rank()); };
    const auto scaled = [&](Value* scale) {
      return x->scale == 1 && !scale ? nullptr : by_column(mul(scale ? scale : scalar(DType::f32, 1.0), x->scale));
    };
    if (const auto other = find(grids_, y->input(1)); other && !conv) {
      if (y->input(0)->dim(-1).highest() > 2 * kMostRealTerms) return {};
      return Sums{matmul(centered(*x), centered(*other)), nullptr,
                  scaled(other->scale == 1 ? nullptr : scalar(DType::f32, other->scale))};
    }
    const auto weights = whole_weights(*this, y->input(1), columns);
    if (!weights) return {};
    Value* whole = weights->whole;
    const Index depth = product(whole->shape()).value() / whole->dim(columns).value();
    // Depthwise layers have no neighbouring terms to take together.
    if (conv && conv->groups > 1 && whole->dim(1) == 1 && depth <= kMostRealTerms)
      return Sums{make(*conv, {centered(*x), cast(whole, DType::f32)}), nullptr, scaled(weights->scale)};
    if (is_zeros(x->zero)) return Sums{make(y->node->op, {x->levels, whole}), nullptr, scaled(weights->scale)};
    if (!conv && depth != whole->dim(-2)) return {};

    Op op = y->node->op;
    Value* start = mul(cast(x->zero, DType::i32), by_column(unary(op::Unary::neg, column_sums(*this, whole, columns))));
    Value* levels = conv ? bordered(*this, x->levels, op_as<op::Conv>(op)->windows, x->zero) : x->levels;
    return Sums{make(op, {levels, whole}), start, scaled(weights->scale)};
  }

  /// Takes in a cast, or an operation with a constant.
  std::optional<Sums> follow(Value* y) {
    if (y->made_by<op::Cast>()) {
      const auto sums = find(sums_, y->input(0));
      return sums && !sums->scale && !sums->bias && !sums->is_limited() ? sums : std::nullopt;
    }
    const auto* binary = y->made_by<Binary>();
    const auto match = binary ? match_constant(y, binary->kind) : std::nullopt;
    auto sums = match ? find(sums_, match->variable) : std::nullopt;
    if (!match || !sums || match->variable->users > 1 || !is_per_column(match->constant, sums->product)) return {};
    if (y->dtype() == DType::i32)
      return binary->kind == Binary::add && add_to_start(*sums, match->constant) ? sums : std::nullopt;
    return y->dtype() == DType::f32 && take_in(*sums, binary->kind, match->constant) ? sums : std::nullopt;
  }

  bool add_to_start(Sums& sums, Value* whole) {
    const double largest = is_float(sums.product->dtype()) ? kLargestRealStart : 1 << 30;
    const auto fits = [&](double number) { return std::abs(number) < largest; };
    if (!std::ranges::all_of(Elements<double>(whole->tensor()), fits) ||
        (sums.start && is_float(sums.start->dtype())) || !sums.product->input(1)->is_constant())
      return false;
    whole = cast(whole, sums.product->dtype());
    sums.start = sums.start ? add(sums.start, whole) : whole;
    return true;
  }

  /// Whether a quantizer made the bias from whole multiples of the sums' scale.
  bool takes_as_whole(Sums& sums, Value* bias) {
    if (!sums.scale || sums.bias) return false;
    Value* whole = unary(op::Unary::round, div(bias, sums.scale));
    Value* excess =
        sub(unary(op::Unary::abs, sub(mul(whole, sums.scale), bias)), mul(unary(op::Unary::abs, bias), 3e-7));
    return is_zeros(less(0.0, excess)) && add_to_start(sums, whole);
  }

  bool take_in(Sums& sums, Binary::Kind kind, Value* constant) {
    const auto is_usual = [&](double number) { return std::isfinite(number) && (number != 0 || kind != Binary::div); };
    if (!std::ranges::all_of(Elements<double>(constant->tensor()), is_usual)) return false;
    const auto single = single_value(*constant);
    const auto number = static_cast<float>(single.value_or(0));
    const bool scales = kind == Binary::mul || kind == Binary::div;
    const bool limits = kind == Binary::max || kind == Binary::min;
    if (!scales && !limits && kind != Binary::add && kind != Binary::sub) return false;
    if ((limits || sums.is_limited()) && (!single || (scales && number <= 0))) return false;
    for (float* limit : {&sums.low, &sums.high})
      if (single && (limits || !std::isinf(*limit))) *limit = op::apply(kind, *limit, number);
    if (scales) {
      sums.scale = binary(kind, sums.scale ? Operand(sums.scale) : 1.0, constant);
      if (sums.bias) sums.bias = binary(kind, sums.bias, constant);
    } else if (!limits && !(kind == Binary::add && takes_as_whole(sums, constant))) {
      sums.bias = binary(kind, sums.bias ? Operand(sums.bias) : 0.0, constant);
    }
    return true;
  }

  Value* finished(const Sums& sums, DType dtype) {
    Value* y = sums.start ? add(sums.product, sums.start) : sums.product;
    if (!sums.scale && !sums.bias && !sums.is_limited()) return cast(y, dtype);
    y = cast(y, DType::f32);
    if (sums.scale) y = mul(y, sums.scale);
    if (sums.bias) y = add(y, sums.bias);
    if (sums.low > -INFINITY) y = max(y, sums.low);
    return sums.high < INFINITY ? min(y, sums.high) : y;
  }

  /// The u8 levels of x / scale + zero, where x is on a grid already or is the sum of two that are.
  Value* regridded(const Value* x, float scale, float zero) {
    const auto with_fixed_zero = [&](const Value* value) {
      const auto grid = find(grids_, value);
      return grid && grid->zero->is_constant() ? grid : std::nullopt;
    };
    const auto zero_of = [](const Grid& grid) { return static_cast<float>(single_value(*grid.zero).value()); };
    if (const auto same = with_fixed_zero(x))
      return same->scale == scale && zero_of(*same) == zero ? same->levels : nullptr;
    if (const auto relu = match_constant(x, Binary::max); relu && zero == 0 && single_value(*relu->constant) == 0)
      x = relu->variable;
    if (!x->made_by<Binary>() || x->made_by<Binary>()->kind != Binary::add) return nullptr;
    const auto a = with_fixed_zero(x->input(0));
    const auto b = with_fixed_zero(x->input(1));
    if (!a || !b) return nullptr;
    op::AddLevels sum{{}, a->scale / scale, b->scale / scale};
    sum.offset = zero - (sum.left * zero_of(*a) + sum.right * zero_of(*b));
    return std::isfinite(sum.offset) ? make(sum, {a->levels, b->levels}) : nullptr;
  }

  void quantize(Value* y, const Rounding& rounding) {
    if (rounding.steps->rank() != y->rank()) return;
    Value* own_zero = rounding.zero ? rounding.zero : scalar(DType::f32, 0.0);
    Value* zero = y->dtype() == DType::u8 ? own_zero : add(own_zero, kSignedZero);
    const auto quotient = match_constant(rounding.steps, Binary::div);
    const double scale = quotient ? single_value(*quotient->constant).value_or(0) : 0;
    const auto fixed_zero = single_value(*zero);
    Value* levels = quotient && scale > 0 && fixed_zero
                        ? regridded(quotient->variable, static_cast<float>(scale), static_cast<float>(*fixed_zero))
                        : nullptr;
    if (!levels) levels = to_levels(rounding.steps, zero);
    if (y->dtype() == DType::u8) return replace(y, levels);
    Value* own = to_levels(cast(levels, DType::f32), -kSignedZero, DType::i8);
    unsigned_[own] = levels;
    replace(y, own);
  }

  std::unordered_map<const Value*, Grid> grids_;
  std::unordered_map<const Value*, Sums> sums_;
  std::unordered_map<const Value*, Value*> unsigned_;
};

}  // namespace

void multiply_levels(Graph& graph) {
  const auto has_levels = [](const Node* node) {
    const Value& value = node->outputs[0];
    return value.known == Value::at_run && (value.dtype() == DType::u8 || value.dtype() == DType::i8);
  };
  if (std::ranges::none_of(graph.nodes(), has_levels)) return;
  graph.prune();
  Pass(graph).apply_to(graph.take_nodes());
}

}  // namespace legato
