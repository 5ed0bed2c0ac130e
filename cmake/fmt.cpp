// The compiled part of fmt. Its packages carry the headers but not upstream's source file.
#include <fmt/format-inl.h>

// What the headers declare and leave to a library to instantiate.
namespace fmt {
#if FMT_USE_LOCALE
template auto locale_ref::get<std::locale>() const -> std::locale;
#endif
namespace detail {
template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template auto thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl<char>(locale_ref) -> char;
}  // namespace detail
}  // namespace fmt
