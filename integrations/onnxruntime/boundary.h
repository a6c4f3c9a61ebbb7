// What every callback that ONNX Runtime makes has in common.

#ifndef SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_
#define SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_

#include <exception>

#include "integrations/onnxruntime/api.h"
#include "subjit/subjit.hpp"

namespace subjit::ort {

inline constexpr char kProviderName[] = "SubjitExecutionProvider";

// Runs a callback's body, and turns what it throws into a status. The code is never ORT_EP_FAIL,
// which ONNX Runtime's Python layer answers by running the model without the plugin.
Result Guard(auto body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    const bool bad_input =
        error.code() == SUBJIT_INVALID_ARGUMENT || error.code() == SUBJIT_OUT_OF_RANGE;
    return api.CreateStatus(bad_input ? ErrorCode::kInvalidArgument : ErrorCode::kFail,
                            error.what());
  } catch (const std::exception& error) {
    return api.CreateStatus(ErrorCode::kFail, error.what());
  }
}

inline void Log(const OrtLogger* logger, LogLevel level, const char* message) noexcept {
  Succeeded(api.Logger_LogMessage(logger, level, message, "subjit", 0, kProviderName));
}

}  // namespace subjit::ort

#endif  // SUBJIT_INTEGRATIONS_ONNXRUNTIME_BOUNDARY_H_
