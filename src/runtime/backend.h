#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "ir/program.h"
#include "runtime/rates.h"

namespace octavo::runtime {

/// Memory on a back end's device, freed when the last copy goes. See kBufferAlignment.
struct Buffer {
  std::shared_ptr<std::byte> memory;
  size_t size = 0;

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(memory.get());
  }
};

struct Upload {
  std::byte* device = nullptr;
  Bytes host;
};

/// A queue of work on a device, with whatever library handles belong to it. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Both are ordered with the other work, and the host's memory must last until synchronize(). The side that
  /// is called the host may be on the device too.
  virtual void upload(std::byte* device, Bytes host) = 0;
  virtual void download(std::span<std::byte> host, const std::byte* device) = 0;
  /// Uploads of memory that is ready now, as cheaply as the device allows. A scalar is read before the call
  /// returns, so it need not last, and a caller's graph keeps its value.
  virtual void upload_together(std::span<const Upload> uploads) {
    for (const Upload& one : uploads) upload(one.device, one.host);
  }
  virtual void synchronize() = 0;
  /// Order this stream's work after what a caller's cudaStream_t holds so far, and before what it gets next.
  virtual void follow(void* /*other*/) {}
  virtual void precede(void* /*other*/) {}
  /// Whether, through follow(), its work now goes into a graph that the caller is capturing.
  virtual bool is_captured() const { return false; }

  /// Returns a function that enqueues what `enqueue` does, as cheaply as the device allows: on CUDA, a graph.
  /// `enqueue` only runs kernels, and those that need a warm-up have had it.
  virtual std::function<void()> record(std::function<void()> enqueue) = 0;
  /// Within record(): what is enqueued next is the step `index`, and need wait only for the steps `after`.
  /// Those that the recording lacks have ended before it starts.
  virtual void begin_step(size_t /*index*/, std::span<const size_t> /*after*/) {}

  /// Calls `enqueue`, waits, and returns the milliseconds that its work took on the device.
  virtual double time(const std::function<void()>& enqueue) = 0;
};

/// Where one run of a kernel finds its memory.
struct Launch {
  Stream& stream;
  /// By ValueId. What a layer writes never overlaps what it reads.
  std::span<std::byte* const> addresses;
  /// Kernel::workspace_bytes of scratch, holding anything.
  std::byte* workspace = nullptr;

  template <class T = std::byte>
  T* address(ir::ValueId id) const {
    return reinterpret_cast<T*>(addresses[id]);
  }
};

/// Machine code that a back end made for a kernel. It lasts as long as the kernel.
struct GeneratedCode {
  uint64_t key = 0;
  Bytes bytes;
};

/// One or more layers, ready to run. Several streams may run it at once, and running allocates nothing.
/// It may point into its Program, which outlives it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual size_t workspace_bytes() const { return 0; }
  /// Waits for any that is still being compiled.
  virtual std::vector<GeneratedCode> generated_code() const { return {}; }
  virtual void run(const Launch& launch) const = 0;
  /// True if its first run sets up a library, which may not be possible inside a recording.
  virtual bool needs_warm_up() const { return false; }
  /// If not empty, what runs, for a tactic that settles that only when it is made.
  virtual std::string name() const { return {}; }
};

class WeightCache;

/// One way to run the layers from some position on. Listing it is cheap, and touches no device and no
/// library; make() does the packing.
struct Tactic {
  /// Unique among the tactics of a position, and independent of the batch size: timings are stored under it.
  std::string name;
  /// It returns null if a library turns a NodeLayer down, or if code that it needs cannot be compiled. The
  /// next tactic is then tried.
  std::function<std::unique_ptr<Kernel>(WeightCache&)> make;
  /// Above 1 for a kernel that fuses consecutive layers.
  size_t layer_count = 1;
  Effort effort;
  /// Stated by every kernel template, and by other kernels that size their shared memory when they are made.
  Footprint footprint;
  /// False for one that is expected to lose at this shape. It is offered only because it may have won at a
  /// shape nearby.
  bool is_worth_timing = true;
  /// Set if its code is compiled on demand. It starts that, and needs no device. The result is not valid() if
  /// the code cannot be had.
  std::function<std::shared_future<std::string>()> compile;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// "reference", "cpu" or "cuda".
  virtual std::string kind() const = 0;
  /// The hardware and the instruction set in use, for people, and as the key of packed weights and timings.
  virtual std::string description() const = 0;
  /// Whether the host can use its buffers directly.
  virtual bool is_host() const = 0;
  /// Whether its kernels read and write FP16. On other back ends every float value is FP32.
  virtual bool stores_halves() const { return false; }
  virtual std::optional<int> gpu() const { return std::nullopt; }
  /// False for one that only plans: it lists tactics, and has no memory, no streams and no kernels.
  virtual bool is_present() const { return true; }
  virtual Rates rates() const { return {}; }

  virtual Buffer allocate(size_t bytes) const = 0;
  /// Host memory that the device copies without the host's help.
  virtual Buffer allocate_pinned(size_t bytes) const { return allocate(bytes); }
  /// Whether kernels may take a caller's memory for a Buffer.
  virtual bool can_borrow(const std::byte* /*address*/, size_t /*bytes*/) const { return false; }
  /// A read-only copy of `bytes`, ready on return.
  virtual Buffer store(Bytes bytes) const = 0;
  /// Code from an engine file, which then need not be generated again.
  virtual void offer_code(const GeneratedCode& /*code*/) const {}
  virtual std::unique_ptr<Stream> open_stream() const = 0;

  /// The ways to run the layer at `position`, alone or with those after it, the best guess first. Without
  /// tuning the first is used. If none covers the layer alone, the reference kernel stands in.
  virtual std::vector<Tactic> tactics(const ir::Program& program, size_t position) const = 0;
};

}  // namespace octavo::runtime
