// Element types and shapes as the XML spells them, and tensors as the .bin file holds them.
#pragma once

#include "import/openvino/reader.hpp"
#include "import/openvino/xml.hpp"

namespace legato::openvino {

struct Precision {
  DType dtype = DType::f32;  ///< What it is unpacked to.
  int bits = 32;
};

/// Takes both spellings, such as "f32" and "FP32".
std::optional<Precision> find_precision(std::string_view text);
/// Whether the text, such as "dynamic", leaves the type to inference.
bool is_open_precision(std::string_view text);

/// Such as "1,?,2..10". Bounds are dropped. There is none for an unknown rank.
std::optional<std::vector<Axis>> parse_shape(std::string_view text);
/// From its <dim> elements.
std::vector<Axis> shape_of_port(Element port);
/// Throws if the rank or an axis is open.
Extents fixed_shape(const std::optional<std::vector<Axis>>& shape);

class WeightsFile {
 public:
  explicit WeightsFile(ReadWeights read) : read_(std::move(read)) {}

  /// What the `offset` and `size` of an element point to: a vector of all of it, if no shape is given.
  /// There is none if the weights are left out.
  std::optional<op::Stored> tensor(Element place, Precision precision, const std::optional<Extents>& shape,
                                   bool widens);

  bool was_missed() const { return was_missed_; }
  std::uint64_t fingerprint(std::uint64_t seed) const;

 private:
  std::span<const std::byte> bytes(Index offset, Index size);

  ReadWeights read_;
  std::optional<Weights> file_;
  bool was_missed_ = false;
  Index copied_bytes_ = 0;
  /// Equal constants share their bytes in the file, and so they do here.
  std::map<std::pair<Index, Index>, op::Stored> copies_;
};

}  // namespace legato::openvino
