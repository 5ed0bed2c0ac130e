#include "printer.hpp"

#include <cmath>

#include "errors.hpp"
#include "json.hpp"
#include "summary.hpp"

namespace legato::cli {
namespace {

Json json_of(TimeRange range) { return Json().set("start", range.start).set("end", range.end); }

}  // namespace

Printer::Printer(std::optional<double> threshold, bool prints_json) : prints_json_(prints_json) {
  if (threshold) segmenter_.emplace(*threshold);
}

void Printer::add(TimeRange chunk, const std::vector<Port>& outputs, const std::vector<Tensor>& results) {
  if (segmenter_) {
    if (results.empty()) fail("--segments needs an output that is not a state");
    if (results[0].size() != 1)
      fail("--segments needs one value per chunk, but output '{}' is {}", outputs[0].name, to_string(results[0]));
    const double score = results[0].cast(DType::f64).as<double>()[0];
    if (std::isnan(score)) fail("output '{}' is NaN at {:.3f} s", outputs[0].name, chunk.start);
    print_segment(segmenter_->push(chunk, score));
  } else if (prints_json_) {
    Json values;
    for (std::size_t i = 0; i < results.size(); ++i) values.set(outputs[i].name, results[i]);
    json_of(chunk).set("outputs", values).print();
  } else {
    fmt::print("{:.3f}", chunk.start);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results.size() > 1) fmt::print("  {}:", outputs[i].name);
      fmt::print(" {}", summarize(results[i]));
    }
    fmt::print("\n");
  }
}

void Printer::finish() {
  if (segmenter_) print_segment(segmenter_->finish());
  if (segmenter_ && !found_speech_ && !prints_json_) fmt::print("no speech\n");
  std::fflush(stdout);
}

void Printer::print_segment(std::optional<TimeRange> segment) {
  if (!segment) return;
  if (prints_json_) json_of(*segment).print();
  else fmt::print("speech from {:.2f} s to {:.2f} s\n", segment->start, segment->end);
  found_speech_ = true;
}

}  // namespace legato::cli
