#include "runtime/device/gpu/gpu_streams.h"

#include <cstring>
#include <utility>

#include "support/status.h"

namespace subjit::gpu {

GpuStreams::~GpuStreams() {
  if (own_stream_ != nullptr) driver_.Release(device_, driver_.api().destroy_stream, own_stream_);
}

// The default stream cannot be captured. A bad handle is reported by the first work on it.
bool GpuStreams::IsCapturing(void* stream) {
  if (reinterpret_cast<uintptr_t>(stream) <= kLegacyStream) return false;
  const auto ask = [&]() -> absl::StatusOr<bool> {
    int status = kNotCapturing;
    const Result result = driver_.api().capture_status(stream, &status);
    driver_.Ignore(result);
    return result == kSuccess && status != kNotCapturing;
  };
  return driver_.On(device_, ask).value_or(false);
}

absl::StatusOr<void*> GpuStreams::OwnStream() {
  const std::lock_guard lock(mutex_);
  if (void* stream = nullptr; own_stream_ == nullptr) {
    SUBJIT_RETURN_IF_ERROR(driver_.On(device_, [&] {
      return driver_.Check(driver_.api().create_stream(&stream, kNonBlockingStream),
                           "create a stream");
    }));
    own_stream_ = stream;
  }
  return own_stream_;
}

// A driver may refuse a pitch that it did not choose, or that is too large.
absl::Status GpuStreams::CopyRows(void* stream, const RowCopy& rows) {
  return driver_.On(device_, [&] {
    Result result = driver_.CopyRows(rows, stream);
    if (result == kSuccess) return absl::OkStatus();
    driver_.Ignore(std::exchange(result, kSuccess));
    for (size_t i = 0; i < rows.count && result == kSuccess; ++i) {
      result = driver_.api().copy_on_device(rows.to + i * rows.to_pitch,
                                            rows.from + i * rows.from_pitch, rows.bytes, stream);
    }
    return driver_.Check(result, "copy on the GPU");
  });
}

absl::Status GpuStreams::Write(void* stream, std::byte* to, std::span<const std::byte> bytes) {
  return driver_.On(device_, [&] {
    Result result = kSuccess;
    for (size_t at = 0; at < bytes.size() && result == kSuccess;) {
      uint32_t word = 0;
      if (bytes.size() - at >= sizeof word &&
          reinterpret_cast<uintptr_t>(to + at) % sizeof word == 0) {
        std::memcpy(&word, &bytes[at], sizeof word);
        result = driver_.api().fill_words(to + at, word, 1, stream);
        at += sizeof word;
      } else {
        result = driver_.api().fill_bytes(to + at, std::to_integer<uint8_t>(bytes[at]), 1, stream);
        ++at;
      }
    }
    return driver_.Check(result, "copy to the GPU");
  });
}

}  // namespace subjit::gpu
