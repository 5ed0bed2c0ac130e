// DequantizePacked: the block formats of GGUF files, as arithmetic on their bytes.
#include <cmath>

#include "graph/elements.hpp"
#include "import/onnx/call.hpp"
#include "import/onnx/packing.hpp"

namespace legato::onnx {
namespace {

/// Reads the fields of all blocks at once, in the order in which they lie. Each comes as f32 [blocks, values].
class Fields {
 public:
  Builder& b;

  Fields(Builder& builder, Value* blocks) : b(builder), blocks_(blocks) {}

  Value* half() {
    Value* bits = b.cast(b.insert_axis(from_digits(b, bytes(2), 256), 1), DType::u16);
    return b.cast(b.make(op::BitCast(DType::f16), {bits}), DType::f32);
  }
  Value* signed_bytes(Index count) { return b.cast(b.cast(bytes(count), DType::i8), DType::f32); }

  /// Each run of bytes gives the lowest `bits` of every byte, then the next `bits` of every byte, and so on.
  Value* codes(Index count, Index bits, Index run) {
    Value* digits = digits_of(b, split_last_axis(b, bytes(count), run), Index{1} << bits, 8 / bits);
    return b.cast(join_last_axes(b, join_last_axes(b, b.move_axis(digits, 3, 2))), DType::f32);
  }
  /// The 32 codes of the formats with small blocks.
  Value* nibbles() { return codes(16, 4, 16); }

  /// `low + high * weight`
  Value* extended(Value* low, Value* high, double weight) const { return b.add(low, b.mul(high, weight)); }
  /// Repeats the values of a block's parts for each of its 256 elements.
  Value* by_part(Value* values) const { return b.repeat(values, 1, 1, floor_div(256, values->dim(1))); }
  Value* look_up(const std::vector<float>& table, Value* codes) const {
    return b.gather(b.constant(Tensor::of(table, {std::ssize(table)})), b.cast(codes, DType::i32), 0);
  }

 private:
  Value* bytes(Index count) { return b.slice(blocks_, 1, std::exchange(offset_, offset_ + count), count); }

  Value* blocks_;
  Index offset_ = 0;
};

template <int Bits, bool HasMinimum>
Value* small_block(Fields& f) {
  Value* scale = f.half();
  Value* minimum = HasMinimum ? f.half() : nullptr;
  Value* high = Bits == 5 ? f.codes(4, 1, 1) : nullptr;
  Value* codes = high ? f.extended(f.nibbles(), high, 16) : f.nibbles();
  return minimum ? f.b.add(f.b.mul(codes, scale), minimum) : f.b.mul(f.b.sub(codes, 1 << (Bits - 1)), scale);
}

Value* q8_0(Fields& f) {
  Value* scale = f.half();
  return f.b.mul(f.signed_bytes(32), scale);
}

Value* iq4_nl(Fields& f) {
  Value* scale = f.half();
  return f.b.mul(f.look_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, f.nibbles()),
                 scale);
}

/// The scale is halved and the values doubled, so that the largest scale is finite.
Value* mxfp4(Fields& f) {
  std::vector<float> scales;
  for (int exponent = -128; exponent < 128; ++exponent) scales.push_back(std::ldexp(1.0F, exponent));
  Value* scale = f.look_up(scales, f.codes(1, 8, 1));
  return f.b.mul(f.look_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, f.nibbles()), scale);
}

/// `factors` holds each part's scale, then each part's minimum, in units of the block's two halves.
Value* scaled_parts(Fields& f, Value* codes, Value* factors, Value* scale, Value* minimum) {
  const Dim parts = floor_div(factors->dim(1), 2);
  return f.b.sub(f.b.mul(codes, f.by_part(f.b.mul(f.b.slice(factors, 1, 0, parts), scale))),
                 f.by_part(f.b.mul(f.b.slice(factors, 1, parts, parts), minimum)));
}

Value* q2_k(Fields& f) {
  Value* factors = f.nibbles();
  Value* codes = f.codes(64, 2, 32);
  Value* scale = f.half();
  return scaled_parts(f, codes, factors, scale, f.half());
}

Value* q3_k(Fields& f) {
  Value* high = f.codes(32, 1, 32);
  Value* codes = f.b.sub(f.extended(f.codes(64, 2, 32), high, 4), 4);
  Value* low_factors = f.codes(8, 4, 8);
  Value* factors = f.b.sub(f.extended(low_factors, f.codes(4, 2, 4), 16), 32);
  return f.b.mul(codes, f.by_part(f.b.mul(factors, f.half())));
}

template <int Bits>
Value* large_block(Fields& f) {
  Builder& b = f.b;
  Value* scale = f.half();
  Value* minimum = f.half();
  // Factors have six bits. The first four parts' take a byte each, and lend its top two bits to the last four.
  Value* bytes = f.codes(8, 8, 8);
  Value* lent = b.unary(op::Unary::floor, b.div(bytes, 64));
  const Values quarters{split_last_axis(b, f.extended(bytes, lent, -64), 4),
                        split_last_axis(b, f.extended(f.codes(4, 4, 4), lent, 16), 4)};
  Value* high = Bits == 5 ? f.codes(32, 1, 32) : nullptr;
  Value* low = f.codes(128, 4, 32);
  return scaled_parts(f, high ? f.extended(low, high, 16) : low, join_last_axes(b, b.concat(quarters, 2)), scale,
                      minimum);
}

Value* q6_k(Fields& f) {
  Value* low = f.codes(128, 4, 64);
  Value* codes = f.b.sub(f.extended(low, f.codes(64, 2, 32), 16), 32);
  Value* factors = f.signed_bytes(16);
  return f.b.mul(codes, f.by_part(f.b.mul(factors, f.half())));
}

struct Format {
  std::string_view name;
  Index elements, bytes;
  Value* (*decode)(Fields&);
};

constexpr std::array kFormats{
    Format{"gguf:q4_0", 32, 18, small_block<4, false>},
    Format{"gguf:q4_1", 32, 20, small_block<4, true>},
    Format{"gguf:q5_0", 32, 22, small_block<5, false>},
    Format{"gguf:q5_1", 32, 24, small_block<5, true>},
    Format{"gguf:q8_0", 32, 34, q8_0},
    Format{"gguf:iq4_nl", 32, 18, iq4_nl},
    Format{"gguf:mxfp4", 32, 17, mxfp4},
    Format{"gguf:q2_k", 256, 84, q2_k},
    Format{"gguf:q3_k", 256, 110, q3_k},
    Format{"gguf:q4_k", 256, 144, large_block<4>},
    Format{"gguf:q5_k", 256, 176, large_block<5>},
    Format{"gguf:q6_k", 256, 210, q6_k},
};

Value* dequantize_packed(Call& n) {
  const auto name = n.get<std::string>("format");
  const auto* format = std::ranges::find(kFormats, name, &Format::name);
  require(format != kFormats.end(), "format '{}' is not supported", name);
  const auto shape = n.get<Extents>("shape");
  require(!shape.empty() && shape.back() % format->elements == 0, "the rows of {} are not whole blocks of {}", shape,
          format->elements);
  const Index blocks = element_count(shape) / format->elements;
  require(n[0]->dtype() == DType::u8 && may_equal(product(n[0]->shape()), blocks * format->bytes),
          "{} is not the {} bytes of the shape {}", n[0]->type, blocks * format->bytes, shape);
  Fields fields(n, n.reshape(n[0], {blocks, format->bytes}));
  return n.cast(n.reshape(format->decode(fields), {shape.begin(), shape.end()}), n.dtype("output_dtype", DType::f32));
}

}  // namespace

void add_gguf(Table& table) { table["DequantizePacked"] = dequantize_packed; }

}  // namespace legato::onnx
