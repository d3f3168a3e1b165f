// The C API of liboctavo.so, which serves engines. It is C99, and docs/c.md is its manual.
//
// A function that can fail returns a status, and octavo_last_error() then gives the reason. A pointer may be
// null only where its function says so. Threads may share an engine; one thread at a time uses a context.
#ifndef OCTAVO_OCTAVO_H
#define OCTAVO_OCTAVO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
// NOLINTBEGIN(modernize-use-using)

/// Rises when something is added. What an earlier version declared keeps its layout and its meaning.
#define OCTAVO_API_VERSION 1
#define OCTAVO_MAX_RANK 8

typedef int32_t octavo_status;
enum {
  OCTAVO_OK = 0,
  OCTAVO_BAD_INPUT = 1,       ///< An argument, a file or a tensor that the caller can correct.
  OCTAVO_DEVICE_ERROR = 2,    ///< The device or its driver failed, or memory ran out.
  OCTAVO_INTERNAL_ERROR = 3,  ///< A fault in Octavo.
};

/// The numbers are ONNX's.
typedef int32_t octavo_type;
enum {
  OCTAVO_FLOAT32 = 1,
  OCTAVO_UINT8 = 2,
  OCTAVO_INT8 = 3,
  OCTAVO_UINT16 = 4,
  OCTAVO_INT16 = 5,
  OCTAVO_INT32 = 6,
  OCTAVO_INT64 = 7,
  OCTAVO_BOOL = 9,
  OCTAVO_FLOAT16 = 10,
  OCTAVO_FLOAT64 = 11,
  OCTAVO_UINT32 = 12,
  OCTAVO_UINT64 = 13,
};

/// A rank or a dimension that is not known is -1.
typedef struct octavo_shape {
  int64_t rank;
  int64_t dims[OCTAVO_MAX_RANK];
} octavo_shape;

/// A dense row-major array. `bytes` is the room at `data`, which may be more than the shape needs.
typedef struct octavo_tensor {
  octavo_type type;
  octavo_shape shape;
  void* data;
  size_t bytes;
} octavo_tensor;

// The library.

/// The OCTAVO_API_VERSION that the library was built with.
int32_t octavo_api_version(void);

/// The release, as "major.minor.patch".
const char* octavo_version(void);

/// The reason for this thread's last failure, or "". It lasts until the thread's next failure.
const char* octavo_last_error(void);

/// The CPU threads that an engine uses unless told: as many as affinity and the container's quota allow.
int32_t octavo_default_threads(void);

typedef int32_t octavo_log_level;
enum { OCTAVO_LOG_WARNING = 1, OCTAVO_LOG_NOTICE = 2 };
typedef void (*octavo_log_callback)(void* user, octavo_log_level level, const char* message);

/// Sends the library's messages to `callback`, or to standard error again if that is null. It is called from
/// any thread, one call at a time, and must not call the library.
void octavo_set_log_callback(octavo_log_callback callback, void* user);

// Engines.

typedef struct octavo_engine octavo_engine;

/// Set `api_version` to OCTAVO_API_VERSION. Any other field that is zero or null takes its default.
typedef struct octavo_engine_options {
  int32_t api_version;
  int32_t threads;         ///< The CPU threads of each call on this engine or its contexts.
  const char* device;      ///< "auto", "cpu", "cuda", "cuda:N", "cuda:current" or "reference".
  const char* float_type;  ///< For the float layers on a GPU: "auto", "fp32" or "fp16".
} octavo_engine_options;

typedef struct octavo_port {
  const char* name;
  octavo_type type;
  octavo_shape shape;          ///< As the model declares it.
  octavo_shape min, opt, max;  ///< The engine's range. Outputs and ONNX files have none: the ranks are -1.
} octavo_port;

typedef struct octavo_engine_info {
  const octavo_port* inputs;
  size_t input_count;
  const octavo_port* outputs;
  size_t output_count;
  const char* preprocess;  ///< The steps that turn an image into an input, or "" if none are stored.
  const char* device;      ///< For people, such as "cuda (NVIDIA H100 80GB HBM3, ...)".
  int32_t gpu;             ///< The number of the GPU that it runs on, or -1.
  size_t context_bytes;    ///< The working memory that a context takes for the range; 0 for an ONNX file.
} octavo_engine_info;

/// Loads an engine or an ONNX file. `options` may be null.
octavo_status octavo_engine_load(const char* path, const octavo_engine_options* options,
                                 octavo_engine** engine);

/// The same from a file's contents, which are not needed afterwards.
octavo_status octavo_engine_load_memory(const void* data, size_t bytes, const octavo_engine_options* options,
                                        octavo_engine** engine);

/// Its contexts may outlive it. Null is ignored.
void octavo_engine_destroy(octavo_engine* engine);

/// The description lasts as long as the engine. Arrays of tensors are always in the order of its ports.
octavo_status octavo_engine_describe(const octavo_engine* engine, const octavo_engine_info** info);

/// Compiles for the inputs' types and shapes, as their first run otherwise would, and sets each output's
/// type, shape and bytes. No `data` is read or set. If the shapes depend on the data, every rank becomes -1.
octavo_status octavo_engine_prepare(octavo_engine* engine, const octavo_tensor* inputs, size_t input_count,
                                    octavo_tensor* outputs, size_t output_count);

typedef int32_t octavo_memory_kind;
enum {
  OCTAVO_MEMORY_DEVICE = 1,  ///< The engine's device's, which kernels use where it lies.
  OCTAVO_MEMORY_PINNED = 2,  ///< The host's, which a GPU copies at full speed.
};

/// Memory for tensors, so that a program needs no CUDA of its own. What is not freed goes with the engine.
octavo_status octavo_engine_allocate(octavo_engine* engine, octavo_memory_kind kind, size_t bytes,
                                     void** data);
octavo_status octavo_engine_free(octavo_engine* engine, void* data);

// Contexts.

/// One stream of calls to an engine, with working memory of its own.
typedef struct octavo_context octavo_context;

/// Supplies a context's working memory. `allocate` returns memory of the engine's device that is aligned to
/// 256 bytes, or null if it has none.
typedef struct octavo_allocator {
  void* (*allocate)(void* user, size_t bytes);
  void (*release)(void* user, void* data);
  void* user;
} octavo_allocator;

/// `allocator` may be null, and is copied.
octavo_status octavo_context_create(octavo_engine* engine, const octavo_allocator* allocator,
                                    octavo_context** context);

/// Waits for its work first. Null is ignored.
void octavo_context_destroy(octavo_context* context);

/// Runs and waits, and sets all the fields of `outputs`. Their data is in host memory that belongs to the
/// context, and lasts until its next run.
octavo_status octavo_context_run(octavo_context* context, const octavo_tensor* inputs, size_t input_count,
                                 octavo_tensor* outputs, size_t output_count);

/// Runs into the caller's memory; `outputs` are as octavo_engine_prepare describes them. On a GPU, it runs
/// after the work that is on `stream` and before what is put there next, and returns without waiting.
/// `stream` is a cudaStream_t, so null is CUDA's default stream. On the CPU, it returns when it is done.
octavo_status octavo_context_enqueue(octavo_context* context, const octavo_tensor* inputs, size_t input_count,
                                     const octavo_tensor* outputs, size_t output_count, void* stream);

/// Enqueues a copy, in order with the context's other work. On a GPU, each side may be the host's or a GPU's.
octavo_status octavo_context_copy(octavo_context* context, void* to, const void* from, size_t bytes);

/// Waits for all that was enqueued, and reports what its kernels met, such as an index out of range.
octavo_status octavo_context_wait(octavo_context* context);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
