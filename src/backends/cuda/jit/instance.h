#pragma once

// A kernel template is a file NAME.jit.cuh with a class template, whose one parameter is a form: a struct of
// 32-bit fields that holds all that the code depends on. Sizes are arguments, so one instance serves many
// layers and shapes. NVRTC compiles an instance when a build first wants to time it.
//
// The class has the type Args, the constants kThreads and kBlocksPerMultiprocessor, a constructor from the
// arguments and the shared memory, and run().

#include <bit>

#include "backends/cuda/jit/function.h"
#include "backends/cuda/tactics.h"

namespace octavo::cuda {

std::string instance_text(std::string_view header, std::string_view name, std::span<const int32_t> form);

/// The source of the class template `name` of a header of src/backends/cuda, for one form.
template <class Form>
std::string instance_text(std::string_view header, std::string_view name, const Form& form) {
  static_assert(std::has_unique_object_representations_v<Form>);
  const auto words = std::bit_cast<std::array<int32_t, sizeof(Form) / sizeof(int32_t)>>(form);
  return instance_text(header, name, std::span<const int32_t>(words));
}

/// A kernel that runs one instance.
class InstanceKernel : public runtime::Kernel {
 public:
  /// What make_instance_tactic gives a constructor first.
  using Code = CodeCache::Entry;

  InstanceKernel(Code code, const Device& device) : function_(device, std::move(code)) {}

  std::vector<runtime::GeneratedCode> generated_code() const override { return {function_.code()}; }

 protected:
  JitFunction function_;
};

/// A tactic that makes KernelType(code, cursor, cache, options...). Offer it after one that needs no
/// compiler, so that a plan that is not tuned does not wait for it.
template <class KernelType, class... Options>
runtime::Tactic make_instance_tactic(const std::string& name, size_t layer_count, std::string text,
                                     const runtime::Footprint& footprint, const LayerCursor& cursor,
                                     const Options&... options) {
  const auto find = [text = std::move(text), target = cursor.device.code_target()] {
    return code_cache().find_or_compile(text, target);
  };
  return {.name = name,
          .make = [=](runtime::WeightCache& cache) -> std::unique_ptr<runtime::Kernel> {
            auto code = find();
            return code ? std::make_unique<KernelType>(std::move(*code), cursor, cache, options...) : nullptr;
          },
          .layer_count = layer_count,
          .footprint = footprint,
          .compile = [=] { return find().value_or(CodeCache::Entry{}).code; }};
}

}  // namespace octavo::cuda
