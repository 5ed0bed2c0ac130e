#pragma once

#include "graph/source.hpp"
#include "runtime/signature.hpp"

namespace legato {

/// A model with the options applied to its ports.
struct SettledModel {
  SettledModel(std::shared_ptr<const detail::Source> nodes, const Options& options);

  std::shared_ptr<const detail::Source> source;
  std::vector<Port> inputs, outputs;  ///< Its own, with its states.
  std::vector<StatePair> pairs;
  std::map<std::string, Format> formats;
  std::map<std::string, Tensor> constants;
  Index exported_length = 0;  ///< Along time, if the file fixes it.
  Ports ports;                ///< The program's.

 private:
  Port held(const Port& port) const;
  void require_valid_names(const Options& options) const;
  std::uint64_t fingerprint(bool has_time_axis) const;
};

}  // namespace legato
