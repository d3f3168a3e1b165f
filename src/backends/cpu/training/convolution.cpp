#include <utility>

#include "backends/cpu/training/kernels.h"
#include "backends/cpu/training/onednn_api.h"
#include "base/parallel.h"

namespace octavo::cpu {
namespace {

using namespace ir;
using namespace runtime;
using ops::Convolution;

// One of a primitive's tensors: how it lies, and how oneDNN wants it.
struct DnnlArgument {
  int role;
  Layout stored, wanted;
};

// A oneDNN primitive with two inputs and a result, which go through the workspace if it wants other layouts.
class DnnlKernel final : public Kernel {
 public:
  DnnlKernel(const NodeLayer& layer, const dnnl::primitive_desc& description,
             const std::array<DnnlArgument, 3>& arguments)
      : values_{layer.inputs[0], layer.inputs[1], layer.outputs[0]},
        arguments_(arguments),
        primitive_(description),
        scratch_(description.scratchpad_desc()),
        bytes_(round_up(scratch_.get_size(), kBufferAlignment)) {
    for (size_t i = 0; i < arguments_.size(); ++i) {
      if (arguments_[i].stored == arguments_[i].wanted) continue;
      const dnnl::memory stored = wrap(arguments_[i].stored, nullptr),
                         wanted = wrap(arguments_[i].wanted, nullptr);
      reorders_[i] = i == kResult ? dnnl::reorder(wanted, stored) : dnnl::reorder(stored, wanted);
      offsets_[i] =
          std::exchange(bytes_, bytes_ + round_up(arguments_[i].wanted.get_size(), kBufferAlignment));
    }
  }

  size_t workspace_bytes() const override { return bytes_; }

  void run(const Launch& launch) const override {
    // The scratch memory was sized for the threads that there were at first.
    call_onednn(std::min(threads_, thread_count()), [&] {
      dnnl::stream stream(host_engine());
      std::unordered_map<int, dnnl::memory> memories{{DNNL_ARG_SCRATCHPAD, wrap(scratch_, launch.workspace)}};
      for (size_t i = 0; i < arguments_.size(); ++i) {
        dnnl::memory stored = wrap(arguments_[i].stored, launch.address(values_[i]));
        dnnl::memory& wanted = memories[arguments_[i].role] =
            reorders_[i] ? wrap(arguments_[i].wanted, launch.workspace + offsets_[i]) : stored;
        if (i == kResult) primitive_.execute(stream, memories);
        if (reorders_[i])
          reorders_[i].execute(stream, i == kResult ? wanted : stored, i == kResult ? stored : wanted);
      }
      stream.wait();
    });
  }

 private:
  static constexpr size_t kResult = 2;

  std::array<ValueId, 3> values_;
  std::array<DnnlArgument, 3> arguments_;
  dnnl::primitive primitive_;
  Layout scratch_;
  std::array<dnnl::reorder, 3> reorders_;
  std::array<size_t, 3> offsets_{};
  size_t bytes_;
  int threads_ = thread_count();
};

dnnl::primitive_attr strict_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

Dims dnnl_dimensions(const Convolution& form, Convolution::Part part) {
  Dims dims = form.shape_of(part);
  if (part == Convolution::Weights && form.groups > 1) {
    dims[0] /= form.groups;
    dims.insert(dims.begin(), form.groups);
  }
  return dims;
}

Layout stored_layout(const Convolution& form, Convolution::Part part) {
  const Dims dims = dnnl_dimensions(form, part);
  return {dims, kDnnlFloat, dims.size() == 5 ? Tag::gohwi : Tag::nhwc};
}

dnnl::primitive_desc describe_convolution(const Convolution& form) {
  const Layout input(dnnl_dimensions(form, Convolution::Input), kDnnlFloat, Tag::nhwc),
      weights(dnnl_dimensions(form, Convolution::Weights), kDnnlFloat, Tag::any),
      output(dnnl_dimensions(form, Convolution::Output), kDnnlFloat, Tag::nhwc);
  const Window &h = form.height, &w = form.width;
  const auto with = [&](const auto&... arguments) -> dnnl::primitive_desc {
    const dnnl::primitive_attr attributes = strict_attributes();
    auto forward =
        describe<dnnl::convolution_forward>(attributes, dnnl::prop_kind::forward_training, arguments...);
    if (form.result == Convolution::Output) return forward;
    if (form.result == Convolution::Input)
      return describe_backward<dnnl::convolution_backward_data>(attributes, forward, arguments...);
    return describe_backward<dnnl::convolution_backward_weights>(attributes, forward, arguments...);
  };
  return with(dnnl::algorithm::convolution_direct, input, weights, output, Dims{h.stride, w.stride},
              Dims{h.dilation - 1, w.dilation - 1}, Dims{h.pad_begin, w.pad_begin},
              Dims{h.pad_end, w.pad_end});
}

// oneDNN names a tensor as a gradient if it is the result of a backward pass, or the output.
int argument_role(const Convolution& form, Convolution::Part part) {
  if (part == Convolution::Output) return form.result == part ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
  if (part == Convolution::Input) return form.result == part ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
  return form.result == part ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
}

}  // namespace

KernelPointer make_convolution(const Setting& /*setting*/, const NodeLayer& layer) {
  const Convolution form = Convolution::of(layer.node);
  KernelPointer kernel;
  call_onednn(thread_count(), [&] {
    const dnnl::primitive_desc description = describe_convolution(form);
    const auto argument = [&](Convolution::Part part) {
      const int role = argument_role(form, part);
      return DnnlArgument{role, stored_layout(form, part),
                          description.query_md(dnnl::query::exec_arg_md, role)};
    };
    kernel = std::make_unique<DnnlKernel>(
        layer, description,
        std::array{argument(form.operands()[0]), argument(form.operands()[1]), argument(form.result)});
  });
  return kernel;
}

}  // namespace octavo::cpu
