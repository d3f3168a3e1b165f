#include "tensor/dtype.h"

#include <array>

namespace octavo {
namespace {

struct DTypeFacts {
  std::string_view name;
  size_t size;
};

// In the order of the enumeration.
constexpr std::array<DTypeFacts, 12> kDTypes{{{"float32", 4},
                                              {"float16", 2},
                                              {"float64", 8},
                                              {"int8", 1},
                                              {"uint8", 1},
                                              {"int16", 2},
                                              {"uint16", 2},
                                              {"int32", 4},
                                              {"uint32", 4},
                                              {"int64", 8},
                                              {"uint64", 8},
                                              {"bool", 1}}};

}  // namespace

size_t size_of(DType type) { return kDTypes.at(static_cast<size_t>(type)).size; }

std::string_view name_of(DType type) { return kDTypes.at(static_cast<size_t>(type)).name; }

}  // namespace octavo
