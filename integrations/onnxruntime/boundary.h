// What every callback that ONNX Runtime makes has in common.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_

#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <exception>

#include "subjit/subjit.hpp"

namespace subjit::ort {

// The plugin loads into ONNX Runtime 1.23 and later, so it must call nothing that is newer.
inline constexpr uint32_t kApiVersion = 23;

inline constexpr char kProviderName[] = "SubjitExecutionProvider";

// Runs a callback's body, and turns what it throws into a status. The code is never ORT_EP_FAIL,
// which ONNX Runtime's Python layer answers by running the model without the plugin.
OrtStatus* Guard(auto body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    const bool bad_input =
        error.code() == SUBJIT_INVALID_ARGUMENT || error.code() == SUBJIT_OUT_OF_RANGE;
    return Ort::GetApi().CreateStatus(bad_input ? ORT_INVALID_ARGUMENT : ORT_FAIL, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

inline void Log(const Ort::Logger& logger, OrtLoggingLevel level, const char* message) noexcept {
  logger.LogMessage(level, "subjit", 0, kProviderName, message);
}

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_
