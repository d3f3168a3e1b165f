#include "octavo/inspect.h"

#include "api/model_settings.h"
#include "engine/engine_file.h"
#include "inspect/layer_records.h"

namespace octavo {

Inspection inspect(const InspectOptions& options) {
  const auto model = engine::open_engine(options.model, engine::open_device(options.device));
  Inspection result{.device = model->device()->label(), .shapes = api::shapes_for(*model, options.shapes)};
  const auto plan = model->plan(result.shapes);
  result.layers = inspection::layer_records(*plan);
  result.int8_mac_share = inspection::int8_mac_share(result.layers);
  result.activation_bytes = static_cast<int64_t>(plan->memory.bytes);
  return result;
}

}  // namespace octavo
