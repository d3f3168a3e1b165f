#pragma once

#include "quantize/search/harm.h"

namespace octavo::quantization {

/// The recipe, with those embedding tables in INT8 whose noise is slight beside that of its layers.
Recipe with_harmless_tables(Quantizer& quantizer, Judge& judge, Recipe recipe);

}  // namespace octavo::quantization
