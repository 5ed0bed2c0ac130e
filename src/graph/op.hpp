// Any core operator, and the questions that passes and devices ask of one. See ops/facts.hpp.
#pragma once

#include <functional>
#include <variant>

#include "graph/ops/control.hpp"
#include "graph/ops/detection.hpp"
#include "graph/ops/fixed.hpp"
#include "graph/ops/levels.hpp"
#include "graph/ops/movement.hpp"
#include "graph/ops/ordering.hpp"
#include "graph/ops/pointwise.hpp"
#include "graph/ops/products.hpp"
#include "graph/ops/recurrent.hpp"
#include "graph/ops/reductions.hpp"
#include "graph/ops/sources.hpp"
#include "graph/ops/views.hpp"

namespace legato {

using Op = std::variant<op::Input, op::Constant, op::Stored, op::Dims, op::Iota, op::Random,  //
                        op::Unary, op::Binary, op::Select, op::Cast, op::BitCast,             //
                        op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Frames,     //
                        op::Concat, op::Pad, op::Gather, op::ScatterND,                       //
                        op::MatMul, op::Conv, op::ConvTranspose, op::Pool, op::Dft, op::Det,  //
                        op::Reduce, op::ArgReduce, op::CumSum, op::Softmax, op::Normalize,    //
                        op::TopK, op::DenseRank, op::NonMaxSuppression, op::RoiPool,          //
                        op::Recurrent, op::Quantize, op::AddLevels,                           //
                        op::ToFixed, op::FixedSum, op::FixedTable,                            //
                        op::Measure, op::If, op::Loop, op::Stretch>;

/// The operator as `T`, which may be a base such as `op::Pointwise`; null if it is something else.
template <class T, class AnyOp>
auto* op_as(AnyOp& op) {
  using Result = std::conditional_t<std::is_const_v<AnyOp>, const T, T>;
  return std::visit(
      []<class Actual>(Actual& actual) -> Result* {
        if constexpr (std::is_base_of_v<T, std::remove_const_t<Actual>>) return &actual;
        else return nullptr;
      },
      op);
}

std::string_view name_of(const Op& op);
/// Its name, or for arithmetic that of its kind.
std::string describe(const Op& op);
std::vector<Type> infer(const Op& op, Types inputs);
/// The reference result of an operator without symbols.
std::vector<Tensor> evaluate(const Op& op, Tensors inputs);
Reach reach(const Op& op, Types inputs, std::size_t input, int axis);
bool is_parameter(const Op& op, std::size_t input);
bool moves(const Op& op, std::size_t input);
/// The graphs inside a control operator.
std::vector<std::shared_ptr<Graph>*> bodies_of(Op& op);

bool has_symbols(Op op);
/// The operator with numbers in place of its symbolic attributes.
Op with_dims(Op op, const std::function<Index(const Dim&)>& value_of);
Op with_stream_axis(Op op, const Dim& streams);

}  // namespace legato
