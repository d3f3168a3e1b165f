#include "gpu_networks.h"

#include <array>

namespace octavo::bench {
namespace {

using ir::Combine;
using ir::PoolLayer;
using ir::ValueId;
using test::ProgramMaker;
using test::square_conv;

ValueId quantized_image(int64_t batch, ProgramMaker& maker) {
  const ValueId image = maker.input(ir::plain_value("image", DType::Float32, {batch, 3, 224, 224}));
  return maker.pointwise(image, 1, {.activation = {}});
}

ValueId max_pool(ValueId x, test::AxisForm axis, ProgramMaker& maker) {
  const ValueId pooled = maker.pool(x, PoolLayer::Kind::Max, axis, axis, {});
  maker.make_last_a_copy();
  return pooled;
}

void classify(ValueId x, ProgramMaker& maker) {
  const ValueId features = maker.pool(x, PoolLayer::Kind::Average, {7}, {7}, {});
  maker.conv(features, square_conv(1000, 1), {.output = DType::Float32, .activation = {}});
}

// Into a float stream, and into a quantized copy of it if there is a type for one.
void add_to_stream(ValueId x, int64_t width, std::optional<DType> copy, ProgramMaker& maker) {
  maker.conv(x, square_conv(width, 1),
             {.output = DType::Float32,
              .activation = {},
              .combine = Combine::Add,
              .operand_type = DType::Float32,
              .second_output = copy});
}

void add_mlp(ValueId x, std::optional<DType> copy, ProgramMaker& maker) {
  const int64_t width = maker.program[x].channels();
  const ValueId hidden =
      maker.conv(x, square_conv(4 * width, 1), {.activation = {ir::ActivationKind::Gelu}, .folded = false});
  maker.program.values[hidden].quantization.zero_point = 0;
  add_to_stream(hidden, width, copy, maker);
}

void add_resnet50(int64_t batch, ProgramMaker& maker) {
  ValueId x = max_pool(maker.conv(quantized_image(batch, maker), square_conv(64, 7, 2)), {3, 2, 1, 1}, maker);
  for (const auto& [width, blocks] : {std::pair{64, 3}, {128, 4}, {256, 6}, {512, 3}}) {
    for (int block = 0; block < blocks; ++block) {
      const int stride = block == 0 && width > 64 ? 2 : 1;
      const ValueId middle = maker.conv(maker.conv(x, square_conv(width, 1)), square_conv(width, 3, stride));
      const ValueId skip =
          block == 0 ? maker.conv(x, square_conv(4 * width, 1, stride), {.activation = {}}) : x;
      x = maker.conv(middle, square_conv(4 * width, 1), {.combine = Combine::Add, .operand = skip});
    }
  }
  classify(x, maker);
}

void add_mobilenet_v2(int64_t batch, ProgramMaker& maker) {
  ValueId x = maker.conv(quantized_image(batch, maker), square_conv(32, 3, 2));
  for (const auto& [expansion, width, blocks, stride] : {std::array{1, 16, 1, 1},
                                                         {6, 24, 2, 2},
                                                         {6, 32, 3, 2},
                                                         {6, 64, 4, 2},
                                                         {6, 96, 3, 1},
                                                         {6, 160, 3, 2},
                                                         {6, 320, 1, 1}}) {
    for (int block = 0; block < blocks; ++block) {
      const int64_t wide = expansion * maker.program[x].channels();
      test::ConvForm depthwise = square_conv(wide, 3, block == 0 ? stride : 1);
      depthwise.groups = wide;
      const ValueId middle = maker.conv(expansion > 1 ? maker.conv(x, square_conv(wide, 1)) : x, depthwise);
      x = maker.conv(middle, square_conv(width, 1),
                     {.activation = {},
                      .combine = block ? Combine::Add : Combine::None,
                      .operand = block ? x : ir::kNoValue});
    }
  }
  classify(maker.conv(x, square_conv(1280, 1)), maker);
}

// One block of each stage of ConvNeXt-T, whose residual stream is float.
void add_convnext_blocks(int64_t batch, ProgramMaker& maker) {
  for (int64_t width = 96, side = 56; side >= 7; width *= 2, side /= 2) {
    test::ConvForm depthwise = square_conv(width, 7);
    depthwise.groups = width;
    const ValueId mixed = maker.conv(maker.input(DType::Int8, {batch, width, side, side}), depthwise,
                                     {.output = DType::Float32, .activation = {}});
    add_mlp(maker.norm(mixed, true, {.activation = {}}), DType::Int8, maker);
  }
}

// Without its fully connected layers.
void add_vgg16(int64_t batch, ProgramMaker& maker) {
  ValueId x = quantized_image(batch, maker);
  for (const auto& [width, layers] : {std::pair{64, 2}, {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
    for (int layer = 0; layer < layers; ++layer) x = maker.conv(x, square_conv(width, 3));
    x = max_pool(x, {2, 2}, maker);
  }
}

// The four matrix products of one block of ViT-B/16, whose residual stream is float.
void add_vit_products(int64_t batch, ProgramMaker& maker) {
  const auto tokens = [&] { return maker.input(DType::Int8, {1, 768, 1, 197 * batch}); };
  maker.conv(tokens(), square_conv(2304, 1), {.activation = {}});
  add_to_stream(tokens(), 768, {}, maker);
  add_mlp(tokens(), {}, maker);
}

// What should come near the tensor cores' peak: a large product, and a 3x3 of 256 channels.
void add_large_layers(int64_t batch, ProgramMaker& maker) {
  maker.conv(maker.input(DType::Int8, {1, 4096, 1, 128 * batch}), square_conv(4096, 1), {.activation = {}});
  maker.conv(maker.input(DType::Int8, {batch, 256, 56, 56}, 0, true), square_conv(256, 3));
}

}  // namespace

bool add_network(std::string_view name, int64_t batch, ProgramMaker& maker) {
  const std::map<std::string_view, void (*)(int64_t, ProgramMaker&)> networks{
      {"resnet50", add_resnet50},
      {"mobilenetv2", add_mobilenet_v2},
      {"convnext-blocks", add_convnext_blocks},
      {"vgg16", add_vgg16},
      {"large-layers", add_large_layers},
      {"vit-products", add_vit_products}};
  if (networks.contains(name)) networks.at(name)(batch, maker);
  return networks.contains(name);
}

}  // namespace octavo::bench
