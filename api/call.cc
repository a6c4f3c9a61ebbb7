#include "api/call.h"

#include <string_view>
#include <utility>

#include "api/boundary.h"
#include "api/dlpack.h"
#include "api/profile_handle.h"
#include "compiler/ops/signature.h"
#include "graph/printable.h"
#include "runtime/device/cpu/thread_pool.h"
#include "runtime/tensor/strides.h"

namespace subjit::api {

static_assert(static_cast<int>(OutputPlace::kLikeArguments) == SUBJIT_OUTPUTS_LIKE_ARGUMENTS &&
              static_cast<int>(OutputPlace::kHost) == SUBJIT_OUTPUTS_ON_HOST &&
              static_cast<int>(OutputPlace::kDevice) == SUBJIT_OUTPUTS_ON_DEVICE);
static_assert(static_cast<int>(Completion::kBeforeReturn) == SUBJIT_COMPLETE_BEFORE_RETURN &&
              static_cast<int>(Completion::kSubjitWaits) == SUBJIT_QUEUE_SUBJIT_WAITS &&
              static_cast<int>(Completion::kHostWaits) == SUBJIT_QUEUE_HOST_WAITS);

absl::Status HostCall::Import(const DLTensor* tensors, size_t count, const char* noun,
                              const subjit_context* context) {
  SUBJIT_RETURN_IF_ERROR(ImportViews(tensors, count, noun, tensors_));
  if (context == nullptr) return absl::OkStatus();
  host_ = context;
  if (context->struct_size != sizeof *context) [[unlikely]] {
    SUBJIT_ASSIGN_OR_RETURN(resized_, ReadStruct(context, "context"));
    host_ = &resized_;
  }

  if (host_->device.device_type != 0) {
    SUBJIT_ASSIGN_OR_RETURN(const DeviceId device, ImportDevice(host_->device));
    if (device.is_gpu()) context_.device_index = device.index;
  }
  context_.stream = host_->stream;
  if (static_cast<unsigned>(host_->output_place) > SUBJIT_OUTPUTS_ON_DEVICE) {
    return InvalidArgument("the context's output_place is ", static_cast<int>(host_->output_place),
                           ", which is not a subjit_output_place");
  }
  context_.output_place = static_cast<OutputPlace>(host_->output_place);
  if (static_cast<unsigned>(host_->completion) > SUBJIT_QUEUE_HOST_WAITS) {
    return InvalidArgument("the context's completion is ", static_cast<int>(host_->completion),
                           ", which is not a subjit_completion");
  }
  context_.completion = static_cast<Completion>(host_->completion);
  if (host_->donated_count > 0 || host_->destination_count > 0) {
    SUBJIT_RETURN_IF_ERROR(ImportPlaces());
  }
  if (host_->scratch != nullptr || host_->scratch_bytes > 0 || host_->allocate_scratch != nullptr) {
    SUBJIT_RETURN_IF_ERROR(ImportScratch());
  }
  SUBJIT_RETURN_IF_ERROR(ImportThreads());
  if (host_->allocate != nullptr) context_.allocator = this;
  if (host_->interrupt != nullptr || host_->trace != nullptr || host_->release != nullptr) {
    context_.interrupt = this;
  }
  if (host_->profile != nullptr) context_.profile = &times_;
  if (host_->log != nullptr) {
    context_.log = [this](LogLevel level, std::string_view message) {
      host_->log(host_->logger, level == LogLevel::kInfo ? SUBJIT_LOG_INFO : SUBJIT_LOG_WARNING,
                 Printable(message).c_str());
    };
  }
  return CheckInterrupt(context_.interrupt);
}

void HostCall::AddToHostsProfile(const Profile& times) const {
  if (host_ != nullptr && host_->profile != nullptr) host_->profile->totals.Add(times);
}

absl::Status HostCall::ImportThreads() {
  const int count = host_->thread_count;
  if (host_->parallel_for != nullptr) {
    if (count < 1) {
      return InvalidArgument("the context has a parallel_for, so its thread_count must be at ",
                             "least 1, not ", count);
    }
    context_.threads = this;
  } else if (count < 0 || count > kMaxThreads) {
    return InvalidArgument("the context's thread_count is ", count, "; expected 0 to ",
                           kMaxThreads);
  } else if (count > 0) {
    context_.threads = &ThreadPool::Shared(count);
  }
  return absl::OkStatus();
}

absl::Status HostCall::ImportPlaces() {
  const int32_t* const donated = host_->donated;
  const DLTensor* const* const destinations = host_->destinations;
  SUBJIT_REQUIRE_ARRAY(donated, host_->donated_count);
  SUBJIT_REQUIRE_ARRAY(destinations, host_->destination_count);
  context_.donated = {donated, host_->donated_count};
  destinations_.resize(host_->destination_count);
  destination_pointers_.resize(host_->destination_count);
  for (size_t i = 0; i < host_->destination_count; ++i) {
    if (destinations[i] == nullptr) continue;
    const absl::StatusOr<TensorView> view = ImportView(*destinations[i]);
    if (!view.ok()) return Annotate(view.status(), absl::StrCat("destination ", i));
    destinations_[i] = *view;
    destination_pointers_[i] = &destinations_[i];
  }
  context_.destinations = destination_pointers_;
  return absl::OkStatus();
}

absl::Status HostCall::ImportScratch() {
  const void* const scratch = host_->scratch;
  SUBJIT_REQUIRE_ARRAY(scratch, host_->scratch_bytes);
  if (!IsAligned(scratch, kVectorAlignment)) {
    return InvalidArgument("the context's scratch must be aligned to ", kVectorAlignment, " bytes");
  }
  context_.scratch = this;
  return absl::OkStatus();
}

absl::Status HostCall::WriteInto(const DLTensor* outputs, size_t count) {
  destinations_.clear();
  destination_pointers_.clear();
  SUBJIT_RETURN_IF_ERROR(ImportViews(outputs, count, "output", destinations_));
  for (const TensorView& view : destinations_) destination_pointers_.push_back(&view);
  context_.destinations = destination_pointers_;
  return absl::OkStatus();
}

absl::Status HostCall::CheckOutputs(DLManagedTensor* const* outputs, size_t count,
                                    size_t produced) const {
  if (count != produced) {
    return InvalidArgument("`output_count` is ", count, ", but it must be ", produced);
  }
  if (context_.allocator == nullptr) SUBJIT_REQUIRE_ARRAY(outputs, count);
  return absl::OkStatus();
}

void HostCall::Run(int64_t count, Task task, void* state) {
  host_->parallel_for(host_->thread_pool, count, task, state);
}

absl::StatusOr<std::shared_ptr<std::byte>> HostCall::Allocate(int output, DType dtype,
                                                              std::span<const int64_t> shape,
                                                              DeviceId device) {
  DLTensor tensor = ExportView({.dtype = dtype, .shape = shape, .device = device});
  SUBJIT_RETURN_IF_ERROR(ImportStatus(host_->allocate(host_->allocator, output, &tensor)));
  // It aliases no owner.
  return std::shared_ptr<std::byte>(std::shared_ptr<void>(), static_cast<std::byte*>(tensor.data));
}

absl::StatusOr<std::byte*> HostCall::AllocateScratch(int64_t bytes, DeviceId device) {
  if (host_->scratch != nullptr && std::cmp_less_equal(bytes, host_->scratch_bytes)) {
    return static_cast<std::byte*>(host_->scratch);
  }
  if (host_->allocate_scratch == nullptr) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the launch needs ", bytes, " bytes of scratch memory, but the context has ",
                     host_->scratch_bytes, "; subjit_launch_scratch_bytes tells the size"));
  }
  void* memory = nullptr;
  SUBJIT_RETURN_IF_ERROR(ImportStatus(
      host_->allocate_scratch(host_->scratch_allocator, ExportDevice(device), bytes, &memory)));
  return static_cast<std::byte*>(memory);
}

absl::Status HostCall::Check() {
  if (host_->interrupt == nullptr) return absl::OkStatus();
  return ImportStatus(host_->interrupt(host_->interrupter));
}

void HostCall::BeginKernel(const KernelTime& kernel) {
  host_->trace(host_->tracer, Printable(kernel.NodeNames()).c_str());
}

void HostCall::EndKernel() { host_->trace(host_->tracer, nullptr); }

void HostCall::Release(int argument) {
  if (releases_) host_->release(host_->releaser, argument);
}

}  // namespace subjit::api
