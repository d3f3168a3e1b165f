#include "backends/cpu/conv/onednn.h"

#include <algorithm>

#include "backends/cpu/conv/onednn_api.h"
#include "base/error.h"
#include "base/parallel.h"

namespace octavo::cpu {
namespace {

// The padding after the last element that gives the window's output size. It is negative where a transposed
// convolution has output padding.
int64_t end_padding(const ir::Window& window, bool transposed) {
  const int64_t reach = (window.kernel - 1) * window.dilation + 1;
  if (transposed) return (window.input - 1) * window.stride + reach - window.pad_begin - window.output;
  return std::max<int64_t>((window.output - 1) * window.stride + reach - window.pad_begin - window.input, 0);
}

Layout model_weight_layout(const ir::ConvLayer& layer) {
  const ir::ConvGeometry& g = layer.geometry;
  const ir::ConvWeights& w = layer.weights;
  const Dims dims{g.groups, g.group_outputs(), g.group_inputs(), g.height.kernel, g.width.kernel};
  const Dims strides{w.group_stride, w.output_stride, w.input_stride, g.width.kernel, 1};
  const int first = g.groups == 1 ? 1 : 0;
  return {Dims(dims.begin() + first, dims.end()), kDnnlFloat, Dims(strides.begin() + first, strides.end())};
}

#if DNNL_VERSION_MAJOR >= 3

Dims dims_of(const Layout& layout) { return layout.get_dims(); }

std::vector<Dims> blocking_of(const Layout& layout) {
  return {layout.get_strides(), layout.get_inner_blks(), layout.get_inner_idxs()};
}

void append_relu(dnnl::post_ops& operations) {
  operations.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
}

#else

Dims dims_of(const Layout& layout) { return layout.dims(); }

std::vector<Dims> blocking_of(const Layout& layout) {
  const dnnl_blocking_desc_t& blocking = layout.data.format_desc.blocking;
  return {Dims(blocking.strides, blocking.strides + layout.data.ndims),
          Dims(blocking.inner_blks, blocking.inner_blks + blocking.inner_nblks),
          Dims(blocking.inner_idxs, blocking.inner_idxs + blocking.inner_nblks)};
}

void append_relu(dnnl::post_ops& operations) {
  operations.append_eltwise(1, dnnl::algorithm::eltwise_relu, 0, 0);
}

#endif

dnnl::primitive_desc describe_conv(const ir::ConvLayer& layer, DnnlConv::Tail tail) {
  const ir::ConvGeometry& g = layer.geometry;
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  dnnl::post_ops operations;
  if (tail.relu) append_relu(operations);
  attributes.set_post_ops(operations);

  const auto with = [&]<class Primitive>(dnnl::algorithm algorithm) -> dnnl::primitive_desc {
    return describe<Primitive>(
        attributes, dnnl::prop_kind::forward_inference, algorithm,
        Layout({g.batch, g.input_channels, g.height.input, g.width.input}, kDnnlFloat, Tag::nhwc),
        Layout(dims_of(model_weight_layout(layer)), kDnnlFloat, Tag::any),
        tail.bias ? Layout({g.output_channels}, kDnnlFloat, Tag::x) : Layout(),
        Layout({g.batch, g.output_channels, g.height.output, g.width.output}, kDnnlFloat, Tag::nhwc),
        Dims{g.height.stride, g.width.stride}, Dims{g.height.dilation - 1, g.width.dilation - 1},
        Dims{g.height.pad_begin, g.width.pad_begin},
        Dims{end_padding(g.height, g.transposed), end_padding(g.width, g.transposed)});
  };
  return g.transposed ? with.operator()<dnnl::deconvolution_forward>(dnnl::algorithm::deconvolution_direct)
                      : with.operator()<dnnl::convolution_forward>(dnnl::algorithm::convolution_direct);
}

runtime::Buffer reordered_weights(const ir::ConvLayer& layer, const Layout& layout,
                                  runtime::WeightCache& cache) {
  std::string format = fmt::format("onednn {}", layout.get_size());
  for (const Dims& part : blocking_of(layout)) {
    format += ';';
    for (const int64_t number : part) format += fmt::format(" {}", number);
  }
  return cache.packed_in_place(format, layer.weights.digest, [&](const runtime::Backend& backend) {
    runtime::Buffer packed = backend.allocate(layout.get_size());
    std::fill_n(packed.data(), packed.size, std::byte{0});
    dnnl::memory from = wrap(model_weight_layout(layer), layer.weights.tensor.bytes().data());
    dnnl::memory to = wrap(layout, packed.data());
    dnnl::stream stream(host_engine());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return packed;
  });
}

}  // namespace

struct DnnlConv::State {
  dnnl::primitive primitive;
  Layout input, output, scratch;
  runtime::Buffer packed;
  dnnl::memory weights, bias;
  int threads = thread_count();
};

bool DnnlConv::supports(const ir::ConvGeometry& geometry) {
  const auto fits = [&](const ir::Window& window) {
    return window.pad_begin >= 0 && end_padding(window, geometry.transposed) + window.stride > 0;
  };
  return fits(geometry.height) && fits(geometry.width);
}

DnnlConv::DnnlConv(const ir::ConvLayer& layer, Tail tail, runtime::WeightCache& cache)
    : state_(std::make_unique<State>()) {
  call_onednn(thread_count(), [&] {
    const dnnl::primitive_desc description = describe_conv(layer, tail);
    state_->primitive = dnnl::primitive(description);
    state_->input = description.src_desc(0);
    state_->output = description.dst_desc(0);
    state_->scratch = description.scratchpad_desc();
    state_->packed = reordered_weights(layer, description.weights_desc(0), cache);
    state_->weights = wrap(description.weights_desc(0), state_->packed.data());
    state_->bias = wrap(description.weights_desc(1), tail.bias);
  });
}

DnnlConv::~DnnlConv() = default;

size_t DnnlConv::scratch_bytes() const { return state_->scratch.get_size(); }

void DnnlConv::run(const float* input, float* output, std::byte* scratch) const {
  // The scratch memory was sized for the threads that there were at first.
  call_onednn(std::min(state_->threads, thread_count()), [&] {
    dnnl::stream stream(host_engine());
    state_->primitive.execute(stream, {{DNNL_ARG_SRC, wrap(state_->input, input)},
                                       {DNNL_ARG_WEIGHTS, state_->weights},
                                       {DNNL_ARG_BIAS, state_->bias},
                                       {DNNL_ARG_DST, wrap(state_->output, output)},
                                       {DNNL_ARG_SCRATCHPAD, wrap(state_->scratch, scratch)}});
    stream.wait();
  });
}

}  // namespace octavo::cpu
