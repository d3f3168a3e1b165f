#include "base/json.h"

#include <algorithm>
#include <span>

#include "base/error.h"

namespace octavo {
namespace {

void check_nesting(size_t depth) {
  if (depth > kDeepestJson) fail_input("is nested more than {} deep", kDeepestJson);
}

// The library's own filtering parser takes time quadratic in the length of an array of objects.
class JsonBuilder {
 public:
  JsonBuilder(Json& root, std::span<const std::string_view> unwanted) : next_(&root), unwanted_(unwanted) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }
  bool start_object(size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const bool wanted = open_.back() && std::ranges::find(unwanted_, name) == unwanted_.end();
    next_ = wanted ? &(*open_.back())[name] : nullptr;
    return true;
  }

  template <class Exception>
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  // Where the next value goes: nowhere, if it is left out.
  Json* place() {
    Json* parent = open_.empty() ? nullptr : open_.back();
    return parent && parent->is_array() ? &parent->emplace_back() : std::exchange(next_, nullptr);
  }

  template <class Value>
  bool add(Value&& value) {
    if (Json* slot = place()) *slot = std::forward<Value>(value);
    return true;
  }

  bool open(Json::value_t type) {
    Json* slot = place();
    if (slot) *slot = Json(type);
    open_.push_back(slot);
    check_nesting(open_.size());
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  std::span<const std::string_view> unwanted_;
  std::vector<Json*> open_;
};

// Drops one item from the front of `bytes`. The library reads tags and open-ended strings by a recursion that
// it reports to no one, so CBOR is looked over before it is parsed.
void skip_cbor_item(std::string_view& bytes, size_t depth) {
  enum Major : uint8_t { Bytes = 2, Text, Array, Map, Tag };
  constexpr unsigned kOneByteFollows = 24, kEightBytesFollow = 27;
  const auto take = [&](uint64_t count) {
    if (count > bytes.size()) fail_input("ends too soon");
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const auto head = static_cast<uint8_t>(take(1)[0]);
  const unsigned major = head >> 5, minor = head & 31U;
  if (major == Tag || minor > kEightBytesFollow) fail_input("has a tag, or an item of no stated length");
  uint64_t size = minor;
  if (minor >= kOneByteFollows) {
    size = 0;
    for (const char byte : take(1U << (minor - kOneByteFollows)))
      size = size << 8 | static_cast<uint8_t>(byte);
  }
  if (major == Bytes || major == Text) take(size);
  if (major != Array && major != Map) return;
  check_nesting(depth + 1);
  for (uint64_t entry = 0; entry < size; ++entry) {
    if (major == Map) skip_cbor_item(bytes, depth + 1);
    skip_cbor_item(bytes, depth + 1);
  }
}

}  // namespace

Json parse_json(std::string_view text, std::initializer_list<std::string_view> unwanted) {
  Json root;
  JsonBuilder builder(root, unwanted);
  Json::sax_parse(text, &builder);
  return root;
}

Json parse_cbor(std::string_view bytes) {
  std::string_view rest = bytes;
  skip_cbor_item(rest, 0);
  return Json::from_cbor(bytes);
}

}  // namespace octavo
