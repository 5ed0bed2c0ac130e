#pragma once

#include <legato/legato.hpp>

namespace legato::cli {

/// The outputs of all chunks: joined along time where they have such an axis, and else stacked along a new first one.
class Recording {
 public:
  void add(const Port& output, const Tensor& result);
  /// For an output that comes only once.
  void add_whole(const Port& output, const Tensor& result) { tracks_.push_back({output.name, 0, {result}}); }
  void save(const std::string& path) const;

 private:
  struct Track {
    std::string name;
    int axis;
    std::vector<Tensor> parts;
  };
  std::vector<Track> tracks_;
};

}  // namespace legato::cli
