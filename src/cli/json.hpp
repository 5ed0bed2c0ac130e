// Results for programs to read. The library is slow to compile, so only json.cpp includes it.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace legato::cli {

/// An object, whose members keep their order. A tensor is its nested values, and NaN and infinities are null.
class Json {
 public:
  Json();

  /// For the types that json.cpp lists.
  template <class T>
  Json& set(const std::string& key, const T& value);

  std::string text() const;
  /// As one line on standard output.
  void print() const;

 private:
  friend void to_json(nlohmann::ordered_json& to, const Json& from);
  std::shared_ptr<nlohmann::ordered_json> object_;
};

}  // namespace legato::cli
