#pragma once

#include <span>

#include "octavo/error.h"
#include "octavo/port.h"
#include "octavo/shape_range.h"

namespace octavo::engine {

/// The port of that name, or the only one for "". Refuses any other name, and lists the right ones.
const Port& input_named(std::span<const Port> inputs, const std::string& name);

/// A shape for every input: the one given, checked against the port, or else the port's own. There a dynamic
/// first dimension becomes `batch`; if that is 0, or another dimension is dynamic, the shape must be given.
NamedShapes complete_shapes(std::span<const Port> inputs, const NamedShapes& given, int64_t batch);

/// Completes a range of which any part may be missing, and checks that min <= opt <= max.
ShapeRange complete_range(std::span<const Port> inputs, const ShapeRange& given);

void check_in_range(const ShapeRange& range, const NamedShapes& shapes);

/// The error of a call, and with it any two axes that the ports give one name but that differ in size. That
/// is only a likely cause, since many models run in spite of it.
Error with_disagreement(const Error& error, std::span<const Port> inputs, const NamedShapes& shapes);

}  // namespace octavo::engine
