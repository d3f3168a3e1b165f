#pragma once

// Calls to oneDNN, in the same words for its versions 2 and 3.

#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "base/error.h"
#include "base/parallel.h"

namespace octavo::cpu {

using Dims = dnnl::memory::dims;
using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
inline constexpr auto kDnnlFloat = dnnl::memory::data_type::f32;

inline const dnnl::engine& host_engine() {
  // Never destroyed: kernels in other static objects may outlive it.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

inline dnnl::memory wrap(const Layout& layout, const void* data) {
  return {layout, host_engine(), const_cast<void*>(data)};
}

/// oneDNN takes its number of threads from a setting of OpenMP's, which the rest of the program shares.
template <class Body>
void call_onednn(int threads, const Body& body) {
  struct Restore {
    int before = omp_get_max_threads();
    ~Restore() {
      omp_set_num_threads(before);
      note_openmp_work();
    }
  } const restore;
  omp_set_num_threads(threads);
  try {
    body();
  } catch (const dnnl::error& error) {
    fail_device("oneDNN failed with status {}: {}", static_cast<int>(error.status), error.what());
  }
}

#if DNNL_VERSION_MAJOR >= 3

template <class Primitive, class... Arguments>
auto describe(const dnnl::primitive_attr& attributes, const Arguments&... arguments) {
  return typename Primitive::primitive_desc(host_engine(), arguments..., attributes);
}

template <class Primitive, class Forward, class... Arguments>
auto describe_backward(const dnnl::primitive_attr& attributes, const Forward& forward,
                       const Arguments&... arguments) {
  return typename Primitive::primitive_desc(host_engine(), arguments..., forward, attributes);
}

#else

template <class Primitive, class... Arguments>
auto describe(const dnnl::primitive_attr& attributes, const Arguments&... arguments) {
  return
      typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, host_engine());
}

template <class Primitive, class Forward, class... Arguments>
auto describe_backward(const dnnl::primitive_attr& attributes, const Forward& forward,
                       const Arguments&... arguments) {
  return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attributes, host_engine(),
                                            forward);
}

#endif

}  // namespace octavo::cpu
