// Values as Protocol Buffers. A struct is a message of what its `fields()` ties, numbered from 1, so those lists and
// the order of the enumerations below are the format: changing one takes a new version. See docs/compiled-files.md.
#pragma once

#include <legato/legato.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "file/section.hpp"
#include "graph/graph.hpp"

namespace legato::file {

template <class T>
  requires requires(T value) { value.fields(); }
auto fields_of(T& value) {
  return value.fields();
}
template <class A, class B>
auto fields_of(std::pair<A, B>& pair) {
  return std::tie(pair.first, pair.second);
}
inline auto fields_of(std::monostate&) { return std::tie(); }
inline auto fields_of(Axis& axis) { return std::tie(axis.size, axis.name); }
inline auto fields_of(Port& port) { return std::tie(port.name, port.dtype, port.shape, port.time_axis, port.scale); }
inline auto fields_of(StatePair& pair) { return std::tie(pair.input, pair.output); }
inline auto fields_of(Format& format) {
  return std::tie(format.dtype, format.layout, format.model_layout, format.mean, format.scale);
}

template <auto kLast, int kNumber>
  requires(static_cast<int>(kLast) == kNumber)
constexpr int kPinned = kNumber;

constexpr int last_of(DType) { return kPinned<DType::boolean, 12>; }
constexpr int last_of(op::Unary::Kind) { return kPinned<op::Unary::atanh, 27>; }
constexpr int last_of(op::Binary::Kind) { return kPinned<op::Binary::less_equal, 17>; }
constexpr int last_of(op::Pad::Mode) { return kPinned<op::Pad::wrap, 3>; }
constexpr int last_of(op::Pool::Kind) { return kPinned<op::Pool::max, 1>; }
constexpr int last_of(op::Reduce::Kind) { return kPinned<op::Reduce::max, 3>; }
constexpr int last_of(op::CumSum::Kind) { return kPinned<op::CumSum::log_sum_exp, 2>; }
constexpr int last_of(op::RoiPool::Kind) { return kPinned<op::RoiPool::max_of_pixels, 2>; }
constexpr int last_of(op::Recurrent::Cell) { return kPinned<op::Recurrent::lstm, 2>; }
constexpr int last_of(op::Recurrent::Activation::Kind) { return kPinned<op::Recurrent::Activation::scaled_tanh, 10>; }

template <class T, template <class...> class Family>
constexpr bool kIs = false;
template <template <class...> class Family, class... Arguments>
constexpr bool kIs<Family<Arguments...>, Family> = true;

/// Each `put` adds one field to the current message.
class Writer {
 public:
  explicit Writer(Heap& heap) : heap_(heap) {}

  void put(std::string_view text);
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(float real);
  void put(const Dim& dim);
  void put(const Tensor& tensor);
  void put(const Op& op);
  void put(const op::Stored& stored);
  void put(const Graph& graph);
  void put(const Section& section) { put(section.bytes); }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      put_integer(static_cast<Index>(value));
    } else if constexpr (kIs<T, std::shared_ptr>) {
      put(*value);
    } else {
      Frame outer = std::exchange(frame_, {});
      if constexpr (kIs<T, std::optional>) {
        if (value) put(*value);
      } else if constexpr (kIs<T, std::variant>) {
        put(value.index());
        std::visit([&](const auto& actual) { put(actual); }, value);
      } else if constexpr (std::ranges::range<T>) {
        frame_.step = 0;
        for (const auto& element : value) put(element);
      } else {
        std::apply([&](const auto&... fields) { (put(fields), ...); }, fields_of(const_cast<T&>(value)));
      }
      end_message(std::move(outer));
    }
  }

  /// What was put, after the symbolic factors that it refers to.
  Section finish();

 private:
  struct Frame {
    std::string bytes;
    std::uint32_t tag = 1, step = 1;

    std::uint32_t next_tag() { return std::exchange(tag, tag + step); }
  };

  void put_integer(Index value);
  void end_message(Frame outer);
  int number_of(const Dim::Atom& atom);

  Heap& heap_;
  Frame frame_{.tag = 2}, atoms_{.step = 0};
  std::unordered_map<std::uint64_t, int> atom_numbers_;
};

/// Each `get` takes the next field of the current message, and throws unless it is of that type and in range. A value's
/// `after_reading()` can check more.
class Reader {
 public:
  /// Calls `read`, and names the file in any error.
  static void open(const Section& section, const std::function<void(Reader&)>& read);

  void get(std::string_view& text);
  void get(std::string& text);
  void get(float& real);
  void get(Dim& dim);
  void get(Tensor& tensor);
  void get(Op& op);
  void get(op::Stored& stored);
  void get(Graph& graph);
  void get(Section& section);

  template <class T>
  void get(T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(get_integer(0, last_of(T())));
    } else if constexpr (std::is_integral_v<T>) {
      using Range = std::numeric_limits<std::conditional_t<sizeof(T) == sizeof(Index), Index, T>>;
      value = static_cast<T>(get_integer(Range::min(), Range::max()));
    } else if constexpr (kIs<T, std::shared_ptr>) {
      auto pointed = std::make_shared<std::remove_const_t<typename T::element_type>>();
      get(*pointed);
      value = std::move(pointed);
    } else {
      const protozero::pbf_reader outer = begin_message();
      if constexpr (kIs<T, std::optional>) {
        value.reset();
        if (message_) get(*(value = typename T::value_type()));
      } else if constexpr (kIs<T, std::variant>) {
        get_alternative(value, get_integer(0, std::variant_size_v<T> - 1));
      } else if constexpr (kIs<T, std::vector>) {
        for (value.clear(); message_;) get(value.emplace_back());
      } else if constexpr (kIs<T, std::map>) {
        for (value.clear(); message_;) {
          std::pair<typename T::key_type, typename T::mapped_type> entry;
          get(entry);
          value.insert(std::move(entry));
        }
      } else {
        std::apply([&](auto&... fields) { (get(fields), ...); }, fields_of(value));
        if constexpr (requires { value.after_reading(); }) value.after_reading();
      }
      end_message(outer);
    }
  }

 private:
  explicit Reader(const Section& section);

  template <class... Types>
  void get_alternative(std::variant<Types...>& value, Index index) {
    ((index-- == 0 ? get(value.template emplace<Types>()) : void()), ...);
  }

  void next_field(protozero::pbf_wire_type type);
  Index get_integer(Index least, Index most);
  protozero::pbf_reader begin_message();
  void end_message(const protozero::pbf_reader& outer);
  void get_atom();

  std::shared_ptr<const Image> image_;
  protozero::pbf_reader message_;
  int depth_;
  std::vector<Dim> atoms_;
};

template <class T>
Section encode(Heap& heap, const T& value) {
  Writer writer(heap);
  writer.put(value);
  return writer.finish();
}

template <class T>
T decode(const Section& section) {
  T value;
  Reader::open(section, [&](Reader& reader) { reader.get(value); });
  return value;
}

}  // namespace legato::file
