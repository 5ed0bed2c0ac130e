// Kernels that work along lines.
#pragma once

#include "devices/cuda/kernels/access.hpp"

namespace legato::cuda {

template <class Group, class Get>
LEGATO_PORTABLE auto reduce_line(const Group& group, op::Reduce::Kind kind, int length, const Get& get) {
  using T = decltype(get(0));
  const T start = kind == op::Reduce::sum ? 0 : kind == op::Reduce::product ? 1 : get(0);
  return group.reduce(length, start, [kind](T total, T value) { return op::combine(kind, total, value); }, get);
}

/// A softmax or a norm.
template <class Group, class Get, class Put>
LEGATO_PORTABLE void rescale_line(const Group& group, const Instruction& what, int length, const Get& get,
                                  const Put& put) {
  const auto sum = [&](const auto& term) { return reduce_line(group, op::Reduce::sum, length, term); };
  if (what.operation == Instruction::normalize) {
    const auto count = static_cast<float>(length);
    // Sums are taken about the first element, which keeps a large mean from drowning the differences.
    const float origin = what.kind != 0 ? get(0) : 0;
    const float mean = what.kind != 0 ? sum([&](int i) { return get(i) - origin; }) / count : 0;
    const auto centred = [&](int i) { return get(i) - origin - mean; };
    const float scale = 1 / std::sqrt(sum([&](int i) { return centred(i) * centred(i); }) / count + what.epsilon);
    return group.each(length, [&](int i) { put(i, centred(i) * scale); });
  }
  const float peak = reduce_line(group, op::Reduce::max, length, get);
  const auto weight = [&](int i) { return std::exp(get(i) - peak); };
  const float total = sum(weight);
  if (what.kind == 0) return group.each(length, [&](int i) { put(i, weight(i) / total); });
  // A lone peak's own 1 would drown the others' sum, on which its logarithm rests.
  const float log_total =
      total < 2 ? std::log1p(sum([&](int i) { return get(i) == peak ? 0 : weight(i); })) : std::log(total);
  group.each(length, [&](int i) { put(i, get(i) - peak - log_total); });
}

/// NaN counts only in the first place, where nothing beats it.
template <class Group, class Get>
LEGATO_PORTABLE Index find_best(const Group& group, const LinesParams& p, const Get& get) {
  const auto first = get(0);
  if (op::is_nan(first)) return 0;
  const auto best = reduce_line(group, p.kind, p.length, [&](int i) { return op::is_nan(get(i)) ? first : get(i); });
  const bool takes_last = p.operation == LinesParams::last_best;
  return reduce_line(group, takes_last ? op::Reduce::max : op::Reduce::min, p.length,
                     [&](int i) { return get(i) == best ? i : (takes_last ? 0 : p.length); });
}

template <class T, class Group>
LEGATO_PORTABLE void run_line(const LinesParams& p, const Memory& memory, const Group& group, int line) {
  const int from = p.walk.offset(0, line);
  const int to = p.walk.offset(1, line);
  const auto get = [&](int i) { return load<T>(memory, p.x, from + i * p.x_stride); };
  const auto put = [&](int i, auto value) { store(memory, p.y, to + i * p.y_stride, value); };
  const auto put_only = [&](auto value) { group.each(1, [&](int) { put(0, value); }); };
  if (p.operation == LinesParams::reduce) return put_only(reduce_line(group, p.kind, p.length, get));
  if (p.operation == LinesParams::scan) {
    return group.each(1, [&](int) {
      T total{};
      for (int i = 0; i < p.length; ++i) put(i, total = i == 0 ? get(0) : op::combine(p.kind, total, get(i)));
    });
  }
  if (p.operation != LinesParams::like_chain) return put_only(find_best(group, p, get));
  if constexpr (std::is_same_v<T, float>) rescale_line(group, p.instruction, p.length, get, put);
}

template <class Block>
LEGATO_PORTABLE void run(const LinesParams& p, const Memory& memory, const Block& block) {
  const auto take = [&](const auto& group, int line) {
    if (is_float(p.x.dtype)) run_line<float>(p, memory, group, line);
    else run_line<Index>(p, memory, group, line);
  };
  if (p.takes_block) take(block, block.index());
  else for_items(block, p.lines, [&](int line) { take(Serial(), line); });
}

}  // namespace legato::cuda
