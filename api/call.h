// One call's tensors and context, as the runtime takes them.

#ifndef SUBJIT_API_CALL_H_
#define SUBJIT_API_CALL_H_

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "api/dlpack.h"
#include "runtime/device/cpu/memory_pool.h"
#include "runtime/device/parallel_for.h"
#include "runtime/launch/call_context.h"
#include "runtime/launch/step_observer.h"
#include "subjit/subjit.h"
#include "support/status.h"

namespace subjit::api {

// Lives on the stack for one call, and takes nothing from the heap unless it is profiled.
class HostCall final : private ParallelFor,
                       private OutputAllocator,
                       private ScratchAllocator,
                       public StepObserver {
 public:
  HostCall() = default;
  HostCall(const HostCall&) = delete;
  HostCall& operator=(const HostCall&) = delete;

  // An error names a tensor as `noun` and its position. It also asks the host's interrupt callback.
  absl::Status Import(const DLTensor* tensors, size_t count, const char* noun,
                      const subjit_context* context);

  // The same for the inputs of a model.
  absl::Status Import(const Graph& graph, const DLTensor* inputs, size_t count,
                      const subjit_context* context) {
    SUBJIT_RETURN_IF_ERROR(ImportInputs(graph, inputs, count, tensors_, containers_));
    return Import(nullptr, 0, "input", context);
  }

  // Checks that the host has room for `produced` outputs, or takes them through its allocator.
  absl::Status CheckOutputs(DLManagedTensor* const* outputs, size_t count, size_t produced) const;

  // Replaces the context's destinations.
  absl::Status WriteInto(const DLTensor* outputs, size_t count);

  // For a call of one launch, whose arguments are the host's.
  void AllowRelease() { releases_ = host_ != nullptr && host_->release != nullptr; }

  void CountKernelsIn(int64_t& count) { context_.kernels_launched = &count; }

  // Comes after a run that succeeded.
  void Finish() const {
    if (!times_.empty()) AddToHostsProfile(times_);
  }
  void AddToHostsProfile(const Profile& times) const;

  std::span<const TensorView> tensors() const { return tensors_; }
  const CallContext& context() const { return context_; }

 private:
  int thread_count() const override { return host_->thread_count; }
  void Run(int64_t count, Task task, void* state) override;
  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(int output, DType dtype,
                                                      std::span<const int64_t> shape,
                                                      DeviceId device) override;
  absl::StatusOr<std::byte*> AllocateScratch(int64_t bytes, DeviceId device) override;
  absl::Status Check() override;
  bool traces() const override { return host_->trace != nullptr; }
  void BeginKernel(const KernelTime& kernel) override;
  void EndKernel() override;
  void Release(int argument) override;

  absl::Status ImportThreads();
  absl::Status ImportPlaces();
  absl::Status ImportScratch();

  TensorViews tensors_;
  std::forward_list<OwnedTensor> containers_;
  TensorViews destinations_;
  PooledVector<const TensorView*> destination_pointers_;
  const subjit_context* host_ = nullptr;
  subjit_context resized_;  // The host's, if it is from another version of the header.
  CallContext context_;
  Profile times_;
  bool releases_ = false;
};

}  // namespace subjit::api

#endif  // SUBJIT_API_CALL_H_
