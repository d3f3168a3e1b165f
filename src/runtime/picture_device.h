#pragma once

#include "data/preprocess/remap.h"
#include "runtime/candidates.h"

namespace octavo::runtime {

class Stream;

/// Box decoding and non-maximum suppression for a batch, with addresses on the device.
struct Suppression {
  /// A row of the result is the candidate's first four fields, these three, and its extras.
  enum Field { kScore = 4, kClass, kRow, kExtras };
  /// Numbers of rows and of classes are held in floats.
  static constexpr int64_t kMostCandidates = int64_t{1} << 24;

  CandidateLayout layout;
  int64_t pictures = 0;
  /// The model's output: FP32, or else FP16.
  const std::byte* output = nullptr;
  bool holds_halves = false;

  /// What a score must exceed. It is not negative.
  double min_score = 0;
  double nms_iou = 0;
  bool is_multi_label = false;
  /// Both are from 1 to candidates().
  int64_t max_candidates = 0, max_detections = 0;

  /// For each picture, max_detections rows by falling score. If there are fewer, a score of 0 ends them.
  float* kept = nullptr;

  /// The most that a picture can have.
  OCTAVO_HOST_DEVICE int64_t candidates() const {
    return layout.rows * (is_multi_label ? layout.classes : 1);
  }
  OCTAVO_HOST_DEVICE int64_t kept_width() const { return kExtras + layout.extras; }
};

/// What a back end also is if it can do the work before and after a model. The streams are its own.
class __attribute__((visibility("default"))) PictureDevice {
 public:
  enum class Memory { Host, Pinned, Device, OtherDevice };

  virtual ~PictureDevice() = default;

  virtual Memory memory_at(const void* address) const = 0;
  /// `remaps` are on the device, and the result of each has `pixels` pixels.
  virtual void remap(Stream& stream, const data::Remap* remaps, int64_t count, int64_t pixels) const = 0;
  virtual size_t workspace_bytes(const Suppression& suppression) const = 0;
  virtual void suppress(Stream& stream, const Suppression& suppression, std::byte* workspace) const = 0;
};

}  // namespace octavo::runtime
