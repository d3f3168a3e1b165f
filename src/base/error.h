#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "octavo/error.h"

namespace octavo {

/// Out of line, so that a failing branch costs its caller little code.
[[noreturn]] void throw_error(Error::Kind kind, fmt::string_view format, fmt::format_args args);

/// Refuses something that the user can correct. Say what is wrong, with the value, and what would do.
template <class... Args>
[[noreturn]] void fail_input(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::BadInput, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail_device(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::Device, format, fmt::make_format_args(args...));
}

/// Reports a broken invariant. A library throws; it never aborts.
template <class... Args>
[[noreturn]] void fail_internal(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(Error::Kind::Internal, format, fmt::make_format_args(args...));
}

/// Runs `body`, and puts "context: " in front of any Error that leaves it.
template <class Body>
decltype(auto) with_context(std::string_view context, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("{}: {}", context, error.what()));
  }
}

}  // namespace octavo
