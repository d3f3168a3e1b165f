#pragma once

#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string_view>

// The JSON library copies, compares and prints by recursion, so a deeply nested file would overflow the
// stack. Read users' files through these functions, which refuse one. Bad syntax throws the library's own
// exception.
namespace octavo {

inline constexpr size_t kDeepestJson = 100;

/// Members whose key is among `unwanted` are left out, and take no memory.
nlohmann::json parse_json(std::string_view text, std::initializer_list<std::string_view> unwanted = {});

/// Reads the CBOR that `nlohmann::json::to_cbor` writes: no tags, and every length stated.
nlohmann::json parse_cbor(std::string_view bytes);

}  // namespace octavo
