// The layers that end a detector. Their results have fixed lengths, so no count is measured during a run.
#include <cmath>

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Unary;

/// Two corners, each with x and y along its last axis.
struct Boxes {
  Value* low;
  Value* high;

  static Boxes of(Builder& b, Value* corners) { return {b.slice(corners, -1, 0, 2), b.slice(corners, -1, 2, 2)}; }
  Value* corners(Builder& b) const { return b.concat({low, high}, -1); }
  Boxes clamped(Builder& b, Builder::Operand end) const { return {b.clamp(low, 0.0, end), b.clamp(high, 0.0, end)}; }
  /// The deltas hold a shift of the centre, in units of the size, and the logarithm of a change in size.
  Boxes adjusted(Builder& b, Value* deltas) const {
    Value* size = b.sub(high, low);
    Value* centre = b.add(b.mul(b.slice(deltas, -1, 0, 2), size), b.mul(b.add(low, high), 0.5));
    Value* half = b.mul(b.mul(b.unary(Unary::exp, b.slice(deltas, -1, 2, 2)), size), 0.5);
    return {b.sub(centre, half), b.add(centre, half)};
  }
};

/// One element or row of `x` for each index. The indices have its leading axes, and one more.
Value* rows_at(Builder& b, Value* x, Value* indices) {
  return b.make(op::Gather(indices->rank() - 1, indices->rank() - 1), {x, indices});
}

/// Lists of scores [..., K], best first, and their boxes [..., K, 4]. A score of minus infinity marks an empty place.
struct Ranking {
  Value* scores;
  Value* corners;

  /// The `limit` best of those that overlap no better one. `margin` is how far a box extends past its high corner.
  Ranking suppressed(Builder& b, float threshold, const Dim& limit, double margin = 0) const {
    const Boxes boxes = Boxes::of(b, corners);
    Value* extents = Boxes{boxes.low, b.max(b.add(boxes.high, margin), boxes.low)}.corners(b);
    Value* candidates = b.select(b.less(-kInfinity, scores), b.iota(scores->dim(-1), DType::f32), -1.0);
    Value* thresholds = b.filled({DType::f32, part(scores->shape(), 0, scores->rank() - 1)}, threshold);
    Value* kept =
        b.remove_axis(b.make(op::NonMaxSuppression{limit}, {extents, b.insert_axis(candidates, -2), thresholds}), -2);
    // The index -1 finds the empty place that is added at the end.
    return {rows_at(b, filled_up(b, scores, -1, scores->dim(-1) + 1, -kInfinity), kept), rows_at(b, corners, kept)};
  }
};

/// Rows [..., R, columns] of which the first `count` stay. The next one starts with -1, and all else is zero.
Value* terminated(Builder& b, Value* rows, Value* count) {
  Value* row = b.insert_axis(b.iota(rows->dim(-2), DType::f32), 1);
  Value* mark = filled_up(b, b.filled({rows->dtype(), {1}}, -1), 0, rows->dim(-1), 0);
  return b.select(b.less(row, count), rows, b.select(b.equal(row, count), mark, 0.0));
}

Value* is_filled(Builder& b, Value* scores) { return b.cast(b.less(-kInfinity, scores), DType::f32); }

class DetectionOutput {
 public:
  explicit DetectionOutput(Call& call) : n(call) {
    // Caffe's settings for drawing and saving, which old converters passed on.
    n.ignore({"visualize", "visualize_threshold", "save_file", "output_directory", "output_format",
              "output_name_prefix", "label_map_file", "name_size_file", "num_test_image", "prob", "resize_mode",
              "height", "width", "height_scale", "width_scale", "pad_mode", "pad_value", "interp_mode"});
    require(n.real("eta", 1) == 1, "an adaptive threshold is not supported");
    require(n.input_count() == 3 || n.input_count() == 5, "it takes 3 or 5 inputs, not {}", n.input_count());
    require_rank(n[locations], 2);
    require_rank(n[confidences], 2);
    require_rank(n[priors], 3);
    images_ = n[locations]->dim(0);
    count_ = floor_div(n[priors]->dim(2), n.flag("normalized") ? 4 : 5);
    const Index stated = n.integer("num_classes", -1);
    classes_ = stated > 0 ? stated : floor_div(n[confidences]->dim(1), count_);
    background_ = n.integer("background_label_id", 0);
  }

  Value* result() {
    const Index top = n.integer("top_k", -1);
    const auto keep_list = n.get<Extents>("keep_top_k");
    require(!keep_list.empty(), "keep_top_k is empty");
    const Index keep = keep_list.front();
    const auto at_most = [](Index limit, const Dim& all) { return limit >= 0 ? min(all, limit) : all; };

    const Ranking all = ranked(at_most(top, count_));
    const Ranking kept = all.suppressed(n, n.get<float>("nms_threshold"), at_most(keep, all.scores->dim(2)));
    const Dim places = kept.scores->dim(1) * kept.scores->dim(2);
    Value* rows = n.reshape(rows_of(kept), {images_, places, 7});
    if (const Dim best = at_most(keep, places); best != places) {
      Value* chosen = n.make(op::TopK{1, best}, {n.reshape(kept.scores, {images_, places})});
      rows = rows_at(n, rows, rows_at(n, chosen, n.make(op::TopK{1, best, false}, {chosen})));  // Back in class order.
    }

    rows = n.reshape(rows, {images_ * rows->dim(1), 7});
    Value* filled = is_filled(n, n.pick(rows, 1, 2));
    rows = n.gather(rows, n.make(op::TopK{0, rows->dim(0)}, {filled}), 0);
    const Dim length = images_ * (keep > 0 ? Dim(keep) : (top > 0 ? Dim(top) : count_) * classes_);
    rows = terminated(n, n.pad(rows, 0, 0, length - rows->dim(0)), n.reduce(op::Reduce::sum, filled, {0}));
    return n.cast(n.with_rank(rows, 4), n[locations]->dtype());
  }

 private:
  enum Input : std::uint8_t { locations, confidences, priors, first_confidences, first_locations };

  Value* input(Input which, const Shape& shape) { return n.reshape(n.cast(n[which], DType::f32), shape); }

  Value* without_background(Value* x, int axis) {
    if (background_ < 0 || !n.may_hold(is_less(background_, classes_))) return x;
    return n.concat({n.slice(x, axis, 0, background_), n.slice(x, axis, background_ + 1, classes_ - background_ - 1)},
                    axis);
  }

  /// [images, priors, 1 or classes, 4]
  Value* decoded() {
    const Dim sets = n[priors]->dim(0);
    const bool is_normalized = n.flag("normalized");
    Value* given = input(priors, n[priors]->shape());
    Value* boxes = n.reshape(n.slice(given, 1, 0, 1), {sets, count_, 1, is_normalized ? 4 : 5});
    const float width = n.real("input_width", 1);
    const float height = n.real("input_height", 1);
    if (!is_normalized) boxes = n.div(n.slice(boxes, 3, 1, 4), real_list(n, {width, height, width, height}));

    Value* variances = n.flag("variance_encoded_in_target")
                           ? n.scalar(DType::f32, 1.0)
                           : n.reshape(n.slice(n.slice(given, 1, 1, 1), 2, 0, count_ * 4), {sets, count_, 1, 4});
    const bool moves_corners =
        n.choice("code_type", {"caffe.priorboxparameter.corner", "caffe.priorboxparameter.center_size"}) == 0;
    for (const Input step : {first_locations, locations}) {
      if (!n.has(step)) continue;
      Value* deltas =
          n.mul(input(step, {images_, count_, n.flag("share_location", true) ? 1 : classes_, 4}), variances);
      boxes = moves_corners ? n.add(boxes, deltas) : Boxes::of(n, boxes).adjusted(n, deltas).corners(n);
      if (n.flag("clip_before_nms", n.flag("clip"))) boxes = n.clamp(boxes, 0.0, 1.0);
    }
    return boxes;
  }

  /// [images, priors, classes without the background]. Those that take no part are minus infinity.
  Value* eligible_scores(const Dim& top) {
    Value* scores = input(confidences, {images_, count_, classes_});
    const float objectness = n.real("objectness_score", 0);
    if (n.has(first_confidences)) {
      Value* is_empty = n.less(n.slice(input(first_confidences, {images_, count_, 2}), 2, 1, 1), objectness);
      scores = n.select(is_empty, 0.0, scores);
    }
    const float threshold = n.real("confidence_threshold", 0);
    if (!n.flag("decrease_label_id")) {
      scores = without_background(scores, 2);
      return n.select(n.less(threshold, scores), scores, -kInfinity);
    }

    // MXNet lets each prior stand for its best class but the first, and ranks the priors of all classes together.
    scores = without_background(n.select(n.less(0.0, n.iota(classes_)), scores, -kInfinity), 2);
    Value* best = n.remove_axis(n.reduce(op::Reduce::max, scores, {2}), 2);
    Value* rank = n.make(op::TopK{1, count_, false}, {n.make(op::TopK{1, count_}, {best})});
    Value* is_ranked = n.min(n.less(rank, n.scalar(DType::i64, top)), n.logical_not(n.less(best, threshold)));
    Value* is_best = n.equal(n.make(op::ArgReduce{{2, 3}}, {scores}), n.iota(scores->dim(2)));
    return n.select(n.min(n.insert_axis(is_ranked, 2), is_best), scores, -kInfinity);
  }

  /// One list for each image and class.
  Ranking ranked(const Dim& top) {
    Value* scores = n.move_axis(eligible_scores(top), 2, 1);
    Value* order = n.make(op::TopK{2, top}, {scores});
    Value* boxes = n.flag("share_location", true)
                       ? n.make(op::Gather(1, 1), {n.remove_axis(decoded(), 2), order})
                       : rows_at(n, n.move_axis(without_background(decoded(), 2), 2, 1), order);
    return {rows_at(n, scores, order), boxes};
  }

  /// Each has the image, the class, the score and the corners.
  Value* rows_of(const Ranking& kept) {
    const Shape shape = joined(kept.scores->shape(), {1});
    Value* labels = n.sub(without_background(n.iota(classes_, DType::f32), 0), n.flag("decrease_label_id") ? 1.0 : 0.0);
    return n.concat(
        {n.broadcast(n.along(n.iota(images_, DType::f32), 0, 4), shape), n.broadcast(n.along(labels, 1, 4), shape),
         n.reshape(kept.scores, shape), n.flag("clip_after_nms") ? n.clamp(kept.corners, 0.0, 1.0) : kept.corners},
        3);
  }

  Call& n;
  Dim images_, count_, classes_;
  Index background_ = 0;
};

/// [rows, columns, anchors, 4]. Caffe's include their high corner, and TensorFlow's have y before x.
Value* anchors(Call& n, bool is_caffe) {
  const auto base = static_cast<float>(positive(n, "base_size"));
  const float margin = is_caffe ? 1 : 0;
  const float centre = is_caffe ? (base - 1) / 2 : 0;
  const auto whole = [&](float length) { return is_caffe ? std::round(length) : length; };
  std::vector<float> corners;
  for (const float ratio : reals(n, "ratio")) {
    const float width = whole(std::sqrt(base * base / ratio));
    for (const float scale : reals(n, "scale")) {
      const float x = (width * scale - margin) / 2;
      const float y = (whole(width * ratio) * scale - margin) / 2;
      corners.insert(corners.end(), {centre - x, centre - y, centre + x, centre + y});
    }
  }
  const auto places = [&](int axis) {
    Value* steps = n.mul(n.iota(n[0]->dim(axis + 2), DType::f32), static_cast<double>(positive(n, "feat_stride")));
    return n.broadcast(n.along(steps, axis, 3), {n[0]->dim(2), n[0]->dim(3), 1});
  };
  Value* x = places(is_caffe ? 1 : 0);
  Value* y = places(is_caffe ? 0 : 1);
  return n.add(n.stack({x, y, x, y}, 3), n.reshape(real_list(n, corners), {std::ssize(corners) / 4, 4}));
}

Values proposal(Call& n) {
  require_rank(n[0], 4);
  require_rank(n[1], 4);
  require(!n.flag("for_deformable"), "for_deformable is not supported");
  const bool is_caffe = n.choice("framework", {"", "tensorflow"}) == 0;
  const double margin = is_caffe ? 1 : 0;
  Value* info = n.flattened(n.cast(n[2], DType::f32));
  const auto pair = [&](Index x, Index y) { return n.gather(info, integer_list(n, {x, y}), 0); };
  Value* image = is_caffe ? pair(1, 0) : pair(0, 1);
  Value* zoom = pair(n.fixed(info->dim(0)) == 4 ? 3 : 2, 2);

  Value* start = anchors(n, is_caffe);
  const Shape& s = n[0]->shape();
  const Dim each = start->dim(2);
  const Dim count = s[2] * s[3] * each;
  const auto listed = [&](Value* x, const Shape& shape) {
    return n.reshape(n.move_axis(n.cast(x, DType::f32), 1, 3), shape);
  };
  const float shift_unit = n.real("box_coordinate_scale", 1);
  const float size_unit = n.real("box_size_scale", 1);
  Value* deltas = n.div(listed(n[1], {s[0], count, 4}), real_list(n, {shift_unit, shift_unit, size_unit, size_unit}));
  Boxes boxes = Boxes::of(n, n.reshape(start, {count, 4}));
  if (!is_caffe) boxes = boxes.clamped(n, image);
  boxes = Boxes{boxes.low, n.add(boxes.high, margin)}.adjusted(n, deltas);
  if (n.flag("clip_before_nms", true)) boxes = boxes.clamped(n, n.sub(image, margin));

  // A box that is too small stays, with a score of zero.
  Value* is_small = n.less(n.add(n.sub(boxes.high, boxes.low), margin), n.mul(zoom, n.get<float>("min_size")));
  Value* scores = n.select(n.max(n.pick(is_small, 2, 0), n.pick(is_small, 2, 1)), 0.0,
                           listed(n.slice(n[0], 1, each, s[1] - each), {s[0], count}));
  Value* order = n.make(op::TopK{1, min(count, positive(n, "pre_nms_topn"))}, {scores});
  const Dim limit = positive(n, "post_nms_topn");
  const Ranking kept = Ranking{rows_at(n, scores, order), rows_at(n, boxes.corners(n), order)}.suppressed(
      n, n.get<float>("nms_thresh"), limit, margin);

  boxes = Boxes::of(n, kept.corners);
  if (n.flag("clip_after_nms")) boxes = boxes.clamped(n, image);
  if (n.flag("normalize")) boxes = {n.div(boxes.low, image), n.div(boxes.high, image)};
  Value* owners = n.broadcast(n.along(n.iota(s[0], DType::f32), 0, 3), {s[0], limit, 1});
  Value* found = n.insert_axis(n.reduce(op::Reduce::sum, is_filled(n, kept.scores), {1}), 1);
  Value* rows = terminated(n, n.concat({owners, boxes.low, boxes.high}, 2), found);
  Values results{n.reshape(rows, {s[0] * limit, 5})};
  if (n.opset >= 4) results.push_back(n.flattened(n.select(n.less(-kInfinity, kept.scores), kept.scores, 0.0)));
  for (Value*& result : results) result = n.cast(result, n[0]->dtype());
  return results;
}

Value* region_yolo(Call& n) {
  require_rank(n[0], 4);
  n.ignore(
      {"anchors", "num", "mask", "axis", "end_axis"});  // The anchors are for the caller; the rest depend on the form.
  const Shape& s = n[0]->shape();
  const Index coordinates = positive(n, "coords");
  const Index classes = n.get<Index>("classes");
  const bool is_exclusive = n.flag("do_softmax", true);
  const Index regions = is_exclusive ? positive(n, "num") : std::ssize(n.get<Extents>("mask"));
  Value* x = n.reshape(n[0], {s[0], regions, Dim(coordinates) + 1 + classes, s[2], s[3]});
  const auto squashed = [&](Index first, Index count) { return n.unary(Unary::sigmoid, n.slice(x, 2, first, count)); };
  Value* shares = is_exclusive ? n.make(op::Softmax{{2, 3}}, {n.slice(x, 2, coordinates + 1, classes)})
                               : squashed(coordinates + 1, classes);
  Value* y = n.concat({squashed(0, 2), n.slice(x, 2, 2, coordinates - 2), squashed(coordinates, 1), shares}, 2);
  if (!is_exclusive) return n.reshape(y, s);
  const int first = n.axis(1, 4);
  const int last = std::max(absolute_axis(n.integer("end_axis", 3), 4), first) + 1;
  return n.reshape(y, joined(joined(part(s, 0, first), {product(part(s, first, last))}), part(s, last, 4)));
}

}  // namespace

void add_detection(Table& table) {
  table["openvino.DetectionOutput"] = [](Call& n) { return DetectionOutput(n).result(); };
  table["openvino.Proposal"] = proposal;
  table["openvino.RegionYolo"] = region_yolo;
}

}  // namespace legato::openvino
