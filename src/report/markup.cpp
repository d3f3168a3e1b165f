#include "report/markup.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace octavo::report {
namespace {

// The bytes of the first character; 0 if it is not valid UTF-8, or not allowed in XML.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> kLeast{0x80, 0x800, 0x10000};
  const bool reserved = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
  return code < kLeast[length - 2] || code > 0x10ffff || reserved ? 0 : length;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) {
      result += "\uFFFD";
    } else if (std::string_view("<>&\"'").find(text[0]) != std::string_view::npos) {
      result += fmt::format("&#{};", int{text[0]});
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string embeddable_json(std::string_view json) {
  std::string result;
  // A string holds no raw newline, so whatever spaces follow one are indentation.
  bool indenting = false;
  for (const char c : json) {
    indenting = c == '\n' || (indenting && c == ' ');
    if (c == '<') {
      result += "\\u003c";
    } else if (!indenting) {
      result += c;
    }
  }
  return result;
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string result;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(bytes.size() - first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i)
      bits |= uint32_t{static_cast<uint8_t>(bytes[first + i])} << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) result += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return result;
}

}  // namespace octavo::report
