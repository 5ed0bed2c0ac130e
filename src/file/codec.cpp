// Messages, numbers, text and symbolic sizes.
#include "file/codec.hpp"

#include "graph/dim_parts.hpp"

namespace legato::file {
namespace {

using Wire = protozero::pbf_wire_type;

/// Evaluating a size takes a call for each level.
constexpr int kDeepestSize = 4096;

/// A size that is no plain number.
struct Polynomial {
  Index constant = 0;
  std::vector<std::pair<Index, Axes>> terms;  ///< Each is a coefficient and the numbers of its factors.

  auto fields() { return std::tie(constant, terms); }
};

struct Factor {
  enum Kind : std::uint8_t { axis, scalar, quotient, maximum, minimum, broadcast };
  int kind = axis;
  Dim a, b;  ///< For a symbol, `a` is its number.
  std::string name;

  auto fields() { return std::tie(kind, a, b, name); }
};

}  // namespace

void Writer::put_integer(Index value) { protozero::pbf_writer(frame_.bytes).add_sint64(frame_.next_tag(), value); }

void Writer::put(float real) { protozero::pbf_writer(frame_.bytes).add_float(frame_.next_tag(), real); }

void Writer::put(std::string_view text) {
  require(text.size() < std::size_t{1} << 31, "the program's graphs take 2 GiB or more");
  protozero::pbf_writer(frame_.bytes).add_bytes(frame_.next_tag(), text.data(), text.size());
}

void Writer::end_message(Frame outer) { put(std::exchange(frame_, std::move(outer)).bytes); }

void Writer::put(const Dim& dim) {
  if (dim.is_constant()) return put_integer(dim.value());
  Polynomial polynomial{dim.constant()};
  for (const Dim::Term& term : dim.terms()) {
    Axes factors;
    for (const auto& atom : term.factors) factors.push_back(number_of(*atom));
    polynomial.terms.emplace_back(term.coefficient, std::move(factors));
  }
  put(polynomial);
}

int Writer::number_of(const Dim::Atom& atom) {
  if (const auto known = atom_numbers_.find(atom.hash); known != atom_numbers_.end()) return known->second;
  require(atom.depth <= kDeepestSize, "a size is nested more than {} deep", kDeepestSize);
  for (const Dim* operand : {&atom.a, &atom.b})
    for (const Dim::Term& term : operand->terms())
      for (const auto& factor : term.factors) number_of(*factor);
  constexpr std::array kKinds{Factor::scalar, Factor::quotient, Factor::maximum, Factor::minimum, Factor::broadcast};
  const bool is_axis = atom.kind == Dim::Atom::symbol && atom.lowest == 0;
  std::swap(frame_, atoms_);
  put(Factor{is_axis ? Factor::axis : kKinds.at(atom.kind), atom.a, atom.b, atom.name});
  std::swap(frame_, atoms_);
  return atom_numbers_.emplace(atom.hash, atom_numbers_.size()).first->second;
}

Section Writer::finish() {
  const std::string value = std::exchange(frame_, {}).bytes;
  put(atoms_.bytes);
  const auto made = std::make_shared<const std::string>(frame_.bytes + value);
  return {*made, made};
}

Reader::Reader(const Section& section)
    : image_(section.image), message_(section.bytes.data(), section.bytes.size()), depth_(section.depth) {
  const protozero::pbf_reader outer = begin_message();
  while (message_) get_atom();
  end_message(outer);
}

void Reader::open(const Section& section, const std::function<void(Reader&)>& read) {
  within([&] { return section.image->name + ": it is damaged"; },
         [&] {
           try {
             Reader reader(section);
             read(reader);
           } catch (const protozero::exception&) {
             fail("it holds no valid Protocol Buffers data");
           }
         });
}

void Reader::next_field(Wire type) {
  require(message_.next() && message_.wire_type() == type, "a field is missing or of the wrong type");
}

Index Reader::get_integer(Index least, Index most) {
  next_field(Wire::varint);
  const Index value = message_.get_sint64();
  require(value >= least && value <= most, "the number {} is not from {} to {}", value, least, most);
  return value;
}

void Reader::get(float& real) {
  next_field(Wire::fixed32);
  real = message_.get_float();
}

void Reader::get(std::string_view& text) {
  next_field(Wire::length_delimited);
  const protozero::data_view view = message_.get_view();
  text = {view.data(), view.size()};
}

void Reader::get(std::string& text) {
  std::string_view view;
  get(view);
  text = view;
}

void Reader::get(Section& section) {
  section = {.image = image_, .depth = depth_};
  get(section.bytes);
}

protozero::pbf_reader Reader::begin_message() {
  constexpr int kDeepest = 1024;
  require(++depth_ <= kDeepest, "its messages are nested more than {} deep", kDeepest);
  next_field(Wire::length_delimited);
  return std::exchange(message_, message_.get_message());
}

void Reader::end_message(const protozero::pbf_reader& outer) {
  require(!message_, "a message has a field too many");
  message_ = outer;
  --depth_;
}

void Reader::get(Dim& dim) {
  if (protozero::pbf_reader ahead = message_; ahead.next() && ahead.wire_type() == Wire::varint) {
    dim = get_integer(INT64_MIN, INT64_MAX);
    return;
  }
  constexpr std::size_t kMostFactors = 1024;
  Polynomial polynomial;
  get(polynomial);
  dim = polynomial.constant;
  for (const auto& [coefficient, factors] : polynomial.terms) {
    require(factors.size() <= kMostFactors, "a size has {} factors", factors.size());
    std::optional<Dim> term;
    for (const int factor : factors) {
      require(factor >= 0 && factor < std::ssize(atoms_), "a size has the unknown factor {}", factor);
      term = term ? *term * atoms_[factor] : atoms_[factor];
    }
    dim = dim + (coefficient == 1 ? term.value_or(1) : term.value_or(1) * coefficient);
  }
}

/// The algebra builds it again, so its bounds hold whatever the file says.
void Reader::get_atom() {
  Factor factor;
  get(factor);
  const auto& [kind, a, b, name] = factor;
  require(kind >= 0 && kind <= Factor::broadcast, "a size has a factor of kind {}", kind);
  if (kind <= Factor::scalar) {
    require(a.value() >= 0 && a.value() < kMaxSymbols, "there is no symbol {}", a);
    atoms_.push_back((kind == Factor::axis ? Dim::axis : Dim::scalar)(static_cast<int>(a.value()), name));
    return;
  }
  const Dim& made = atoms_.emplace_back(kind == Factor::quotient  ? floor_div(a, b)
                                        : kind == Factor::maximum ? max(a, b)
                                        : kind == Factor::minimum ? min(a, b)
                                                                  : broadcast(a, b));
  for (const Dim::Term& term : made.terms())
    for (const auto& atom : term.factors)
      require(atom->depth <= kDeepestSize, "a size is nested more than {} deep", kDeepestSize);
}

}  // namespace legato::file
