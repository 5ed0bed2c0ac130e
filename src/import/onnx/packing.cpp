#include "import/onnx/packing.hpp"

#include <bit>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

constexpr Index kByteBits = 8;

Value* powers(Builder& b, Index radix, Index count, DType dtype) {
  Extents list(count, 1);
  for (Index i = 1; i < count; ++i) list[i] = list[i - 1] * radix;
  return b.constant(Tensor::of(list, {count}).cast(dtype));
}

/// How Pack and Unpack turn codes into bits: a group of them is the digits of one number.
struct Coding {
  Index radix = 0, group = 1, group_bits = 0;

  explicit Coding(Call& n) {
    if (const auto bits = n.find<Index>("bits")) {
      require(*bits >= 1 && *bits <= kByteBits, "a code cannot have {} bits", *bits);
      radix = Index{1} << *bits;
    } else {
      radix = n.get<Index>("radix");
      group = n.get<Index>("group_size");
    }
    require(radix >= 2 && radix <= 256 && group > 0, "groups of {} codes below {} are not valid", group, radix);
    Index limit = 1;
    for (Index i = 0; i < group; ++i, limit *= radix)
      require(limit <= INT64_MAX / radix, "groups of {} codes below {} do not fit 63 bits", group, radix);
    group_bits = static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(limit - 1)));
  }
};

Index word_bits(DType dtype) {
  require(dtype == DType::u8 || dtype == DType::u32, "codes cannot be packed in {}", dtype);
  return kByteBits * static_cast<Index>(size_of(dtype));
}

/// Numbers of `count` digits each, the last one filled up with zeros.
Value* numbers_from(Builder& b, Value* digits, Index radix, Index count) {
  const Dim length = digits->dim(-1);
  return from_digits(b, split_last_axis(b, b.pad(digits, -1, 0, ceil_div(length, count) * count - length), count),
                     radix);
}

/// The first `length` digits of all the numbers along the last axis.
Value* digits_in_a_row(Builder& b, Value* numbers, Index radix, Index count, const Dim& length) {
  return b.slice(join_last_axes(b, digits_of(b, numbers, radix, count)), -1, 0, length);
}

Value* pack(Call& n) {
  const Coding coding(n);
  const int axis = n.axis(-1, n[0]->rank());
  const DType dtype = n.dtype("output_type", DType::u8);
  Value* groups = numbers_from(n, n.move_axis(n[0], axis, -1), coding.radix, coding.group);
  Value* bits = join_last_axes(n, digits_of(n, groups, 2, coding.group_bits));
  return n.move_axis(n.cast(numbers_from(n, bits, 2, word_bits(dtype)), dtype), -1, axis);
}

Value* unpack(Call& n) {
  const Coding coding(n);
  const int axis = n.axis(-1, n[0]->rank());
  const Index width = word_bits(n[0]->dtype());
  const Dim count = n.size_of(1);
  const Dim used_bits = ceil_div(count, coding.group) * coding.group_bits;
  require(count.highest() >= 0 && may_equal(n[0]->dim(axis), ceil_div(used_bits, width)), "{} does not hold {} codes",
          n[0]->type, count);
  Value* bits = digits_in_a_row(n, n.move_axis(n[0], axis, -1), 2, width, used_bits);
  Value* groups = from_digits(n, split_last_axis(n, bits, coding.group_bits), 2);
  return n.move_axis(n.cast(digits_in_a_row(n, groups, coding.radix, coding.group, count), DType::u8), -1, axis);
}

/// Constant weights are unpacked once, at compile time.
Value* matmul_n_bits(Call& n) {
  enum Input : std::uint8_t { x, packed, scales, zero_points, group_indices, bias };
  n.ignore({"accuracy_level"});  // It permits less precision, and asks for none.
  require(!n.has(group_indices) && !n.flag("weight_prepacked"), "reordered and prepacked weights are not supported");
  const auto depth = n.get<Index>("K");
  const auto columns = n.get<Index>("N");
  const auto block = n.get<Index>("block_size");
  const Index bits = n.integer("bits", 4);
  require((bits == 2 || bits == 4 || bits == kByteBits) && n[packed]->dtype() == DType::u8,
          "only weights of 2, 4 or 8 bits in uint8 are supported");
  require(std::min({depth, columns, block}) > 0 && std::max({depth, columns, block}) <= kMaxOpenAxis,
          "{} by {} weights in blocks of {} are not valid", depth, columns, block);
  const Index radix = Index{1} << bits;
  const Dim blocks = ceil_div(depth, block);
  const auto unpacked = [&](Input input, const Dim& length) {
    Value* bytes = n.reshape(n[input], {columns, ceil_div(length * bits, kByteBits)});
    return n.cast(digits_in_a_row(n, bytes, radix, kByteBits / bits, length), DType::f32);
  };
  const auto per_block = [&](Value* values) { return n.reshape(n.cast(values, DType::f32), {columns, blocks, 1}); };

  Value* zero = n.scalar(DType::f32, static_cast<double>(radix) / 2);
  if (n.has(zero_points))
    zero = per_block(is_float(n[zero_points]->dtype()) ? n[zero_points] : unpacked(zero_points, blocks));
  Value* weights =
      n.mul(n.sub(split_last_axis(n, unpacked(packed, blocks * block), block), zero), per_block(n[scales]));
  Value* y = n.matmul(n.widened(n[x]), n.move_axis(n.slice(join_last_axes(n, weights), 1, 0, depth), 0, 1));
  return n.cast(n.has(bias) ? n.add(y, n.widened(n[bias])) : y, n[x]->dtype());
}

}  // namespace

Value* digits_of(Builder& b, Value* x, Index radix, Index count) {
  x = b.insert_axis(x, -1);
  if (count == 1) return x;  // The radix may not fit the element type.
  return b.binary(op::Binary::remainder, b.div(x, powers(b, radix, count, x->dtype())), static_cast<double>(radix));
}

Value* from_digits(Builder& b, Value* digits, Index radix) {
  Value* parts = b.mul(b.cast(digits, DType::i64), powers(b, radix, digits->dim(-1).value(), DType::i64));
  return b.remove_axis(b.reduce(op::Reduce::sum, parts, {-1}), -1);
}

Value* split_last_axis(Builder& b, Value* x, const Dim& count) {
  return b.reshape(x, joined(part(x->shape(), 0, x->rank() - 1), {floor_div(x->dim(-1), count), count}));
}

Value* join_last_axes(Builder& b, Value* x) {
  return b.reshape(x, joined(part(x->shape(), 0, x->rank() - 2), {x->dim(-2) * x->dim(-1)}));
}

void add_packing(Table& table) {
  table["Pack"] = pack;
  table["Unpack"] = unpack;
  table["com.microsoft.MatMulNBits"] = matmul_n_bits;
}

}  // namespace legato::onnx
