// What every call from Python into the library needs.

#ifndef SUBJIT_INTEGRATIONS_PYTHON_SRC_CALL_H_
#define SUBJIT_INTEGRATIONS_PYTHON_SRC_CALL_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "inputs.h"
#include "signals.h"
#include "subjit/subjit.hpp"
#include "text.h"

namespace subjit::python {

// `settings` comes from encode_options in subjit._session.
inline Options ToOptions(const nanobind::dict& settings) {
  Options options;
  for (const auto [name, value] : settings) {
    options.Set(nanobind::cast<std::string>(name), nanobind::cast<nanobind::bytes>(value).c_str());
  }
  return options;
}

// Runs `work` with the GIL. A Python exception becomes an error that has its traceback.
auto InPython(auto work) {
  const nanobind::gil_scoped_acquire acquired;
  try {
    return work();
  } catch (const nanobind::python_error& raised) {
    throw Error(SUBJIT_INVALID_ARGUMENT, raised.what());
  }
}

inline Tensor CopyOf(const DLTensor& tensor) {
  Tensor copy =
      Tensor::Allocate(tensor.dtype, {tensor.shape, tensor.shape + tensor.ndim}, tensor.device);
  Copy(tensor, copy);
  return copy;
}

// Any other name stands for an unknown dtype.
inline DLDataType DTypeNamed(const std::string& name) {
  for (const DLDataType dtype :
       {kBool, kFloat16, kBFloat16, DTypeOf<float>(), DTypeOf<double>(), DTypeOf<uint8_t>(),
        DTypeOf<int8_t>(), DTypeOf<int16_t>(), DTypeOf<int32_t>(), DTypeOf<int64_t>(),
        DTypeOf<uint16_t>(), DTypeOf<uint32_t>(), DTypeOf<uint64_t>()}) {
    if (DTypeName(dtype) == name) return dtype;
  }
  for (const auto& [small, dtype] : kSmallDTypes) {
    if (small == name) return dtype;
  }
  return {};
}

inline uint32_t ExplainDetails(bool ir, bool code, bool assembly, bool times, bool svg) {
  return (ir ? SUBJIT_EXPLAIN_IR : 0) | (code ? SUBJIT_EXPLAIN_CODE : 0) |
         (assembly ? SUBJIT_EXPLAIN_ASM : 0) | (times ? SUBJIT_EXPLAIN_TIMES : 0) |
         (svg ? SUBJIT_EXPLAIN_SVG : 0);
}

auto WithoutGil(auto work) {
  const nanobind::gil_scoped_release released;
  return work();
}

// Python's libraries pass streams as integers.
inline void* ToPointer(uintptr_t stream) {
  return reinterpret_cast<void*>(stream);  // NOLINT(performance-no-int-to-ptr)
}

// subjit.CancelToken
struct CancelToken {
  std::atomic<bool> is_cancelled = false;
};

// The context of one call. The library logs while the GIL is released, so its warnings wait here.
class PythonContext {
 public:
  explicit PythonContext(const Inputs& inputs, const CancelToken* cancel = nullptr)
      : cancel_(cancel) {
    context_.stream = ToPointer(inputs.stream.value_or(0));
    context_.SetLog(*this);
    context_.SetInterrupt(*this);
  }
  PythonContext(const PythonContext&) = delete;
  PythonContext& operator=(const PythonContext&) = delete;

  Context& context() { return context_; }

  void operator()(subjit_log_level level, const char* message) {
    if (level == SUBJIT_LOG_WARNING) warnings_.emplace_back(message);
  }

  void operator()() {
    if (cancel_ != nullptr && cancel_->is_cancelled) {
      throw Error(SUBJIT_CANCELLED, "the run was cancelled");
    }
    signals_();
  }

  // Does `work` without the GIL. What a signal's handler raises meanwhile stops it.
  auto Run(auto work) {
    try {
      return WithoutGil(work);
    } catch (const Error&) {
      signals_.RethrowRaised();
      throw;
    }
  }

  void IssueWarnings() const {
    for (const std::string& warning : warnings_) {
      if (PyErr_WarnEx(PyExc_RuntimeWarning, Decode(warning).c_str(), 1) != 0) {
        nanobind::raise_python_error();
      }
    }
  }

 private:
  const CancelToken* const cancel_;
  Context context_;
  SignalCheck signals_;
  std::vector<std::string> warnings_;
};

}  // namespace subjit::python

#endif  // SUBJIT_INTEGRATIONS_PYTHON_SRC_CALL_H_
