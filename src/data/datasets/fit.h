#pragma once

#include <optional>

#include "data/preprocess/preprocess.h"
#include "data/preprocess/remapping.h"
#include "octavo/port.h"

namespace octavo::data {

/// Refuses a shape that differs from the port's in rank, or in a fixed dimension other than the batch.
void check_shape(const Shape& shape, const Port& port);

/// Whether the port takes exactly that shape, its first axis included.
bool is_one_call(const Shape& shape, const Port& port);

/// Whether `shape` has one axis fewer than the port's, and so is that of a lone sample.
bool lacks_batch_axis(const Shape& shape, const Port& port);
Shape with_batch_axis(Shape shape);

/// Refuses values that an integer port cannot hold.
Tensor cast_for_port(const Tensor& tensor, const Port& port);

void check_finite(const Tensor& tensor, const Port& port);

/// Refuses to go without preprocessing, with a line that suits the port.
const Preprocess& require_preprocess(const std::optional<Preprocess>& preprocess, const Port& port);

/// Whether the port has only a picture's three axes, and none for a batch.
bool takes_lone_picture(const Port& port);

/// In the port's layout and type: a batch of one, or the lone picture.
Tensor image_for_port(const Image& image, const Preprocess& preprocess, const Port& port);

/// The same as complete tables, and the shape that they fill. Absent where image_for_port is needed, be it
/// only to say what is wrong.
std::optional<std::pair<Remapping, Shape>> remapping_for_port(int64_t height, int64_t width,
                                                              const Preprocess& preprocess, const Port& port);

}  // namespace octavo::data
