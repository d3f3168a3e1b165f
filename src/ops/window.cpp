#include "ops/window.h"

#include "ops/kernel.h"

namespace octavo::ops {
namespace {

enum class AutoPad { NotSet, Valid, SameUpper, SameLower };

// Keeps a window's arithmetic far from overflow.
constexpr int64_t kLargestWindowValue = 1 << 20;

Shape window_attribute(const Node& node, std::string_view name, size_t count, int64_t least) {
  const Shape values = node.integers(name, Shape(count, least));
  if (values.size() != count) fail_input("'{}' needs {} values, not {}", name, count, values.size());
  for (const int64_t value : values) {
    if (value < least || value > kLargestWindowValue)
      fail_input("'{}' must be from {} to {}, not {}", name, least, kLargestWindowValue, value);
  }
  return values;
}

int64_t reach_of(const Window& window) { return (window.kernel - 1) * window.dilation + 1; }

void share_padding(Window& window, int64_t total, AutoPad mode) {
  const int64_t half = total / 2;
  // An output larger than the taps reach grows at its end.
  window.pad_begin = total < 0 ? 0 : mode == AutoPad::SameUpper ? half : total - half;
  window.pad_end = total - window.pad_begin;
}

void resolve_forward(Window& window, AutoPad mode, bool ceil_mode) {
  if (mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
    window.output = ceil_div(window.input, window.stride);
    const int64_t total = (window.output - 1) * window.stride + reach_of(window) - window.input;
    share_padding(window, std::max<int64_t>(total, 0), mode);
    return;
  }
  const int64_t padded = window.input + window.pad_begin + window.pad_end;
  const int64_t room = padded - reach_of(window) + (ceil_mode ? window.stride - 1 : 0);
  if (room < 0) fail_input("a window of {} does not fit a padded input of {}", reach_of(window), padded);
  window.output = room / window.stride + 1;
  // Rounding up adds no window that starts in the padding at the end.
  if (ceil_mode && (window.output - 1) * window.stride >= window.input + window.pad_begin) --window.output;
}

void resolve_transposed(Window& window, AutoPad mode, int64_t output_padding, int64_t wanted) {
  const int64_t full = (window.input - 1) * window.stride + reach_of(window) + output_padding;
  if (wanted == kDynamic && (mode == AutoPad::SameUpper || mode == AutoPad::SameLower))
    wanted = window.input * window.stride;
  if (wanted != kDynamic) share_padding(window, full - wanted, mode);
  window.output = full - window.pad_begin - window.pad_end;
  if (window.output < 1) fail_input("the padding leaves an output of {}", window.output);
}

}  // namespace

std::vector<Window> windows_of(const Node& node, std::span<const int64_t> input,
                               std::span<const int64_t> kernel) {
  const size_t rank = input.size();
  if (kernel.size() != rank)
    fail_input("the kernel has {} spatial axes and the input {}", kernel.size(), rank);
  const auto mode =
      static_cast<AutoPad>(choice_of(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
  const Shape strides = window_attribute(node, "strides", rank, 1);
  const Shape dilations = window_attribute(node, "dilations", rank, 1);
  const Shape pads = mode == AutoPad::NotSet ? window_attribute(node, "pads", 2 * rank, 0) : Shape(2 * rank);
  const Shape output_padding = window_attribute(node, "output_padding", rank, 0);
  const Shape wanted =
      node.has("output_shape") ? window_attribute(node, "output_shape", rank, 1) : Shape(rank, kDynamic);

  std::vector<Window> windows;
  for (size_t i = 0; i < rank; ++i) {
    Window window{input[i], wanted[i], kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    if (kernel[i] != kDynamic && (kernel[i] < 1 || kernel[i] > kLargestWindowValue))
      fail_input("a kernel cannot be {} wide", kernel[i]);
    if (input[i] != kDynamic && kernel[i] != kDynamic) {
      if (node.op == "ConvTranspose") {
        resolve_transposed(window, mode, output_padding[i], wanted[i]);
      } else {
        resolve_forward(window, mode, mode == AutoPad::NotSet && node.integer("ceil_mode", 0) != 0);
      }
    }
    windows.push_back(window);
  }
  return windows;
}

void tap_offsets(std::span<const Window> windows, bool transposed, int64_t position,
                 std::span<int64_t> offsets) {
  // From the last axis outwards, each tap of an axis repeats the offsets of the axes inside it.
  offsets[0] = 0;
  int64_t known = 1, stride = 1;
  for (size_t axis = windows.size(); axis-- > 0;) {
    const Window& window = windows[axis];
    const int64_t at = position % window.output;
    for (int64_t tap = window.kernel; tap-- > 0;) {
      const int64_t source = transposed ? window.transposed_source(at, tap) : window.source(at, tap);
      for (int64_t i = 0; i < known; ++i)
        offsets[tap * known + i] = source < 0 || offsets[i] < 0 ? -1 : source * stride + offsets[i];
    }
    position /= window.output;
    known *= window.kernel;
    stride *= window.input;
  }
}

}  // namespace octavo::ops
