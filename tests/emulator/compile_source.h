// For tests that link the emulator and write their own kernels.

#ifndef SUBJIT_TESTS_EMULATOR_COMPILE_SOURCE_H_
#define SUBJIT_TESTS_EMULATOR_COMPILE_SOURCE_H_

#include <string>

#include "tests/emulator/hip_headers.h"

namespace subjit::emulator {

struct Compiled {
  std::string code;  // Empty if it failed.
  std::string log;
};

inline Compiled CompileSource(const char* source, const std::string& arch) {
  hiprtcProgram program = nullptr;
  hiprtcCreateProgram(&program, source, "test", 0, nullptr, nullptr);
  const std::string option = "--offload-arch=" + arch;
  const char* options[] = {option.c_str()};
  hiprtcCompileProgram(program, 1, options);

  Compiled compiled;
  size_t size = 0;
  hiprtcGetCodeSize(program, &size);
  compiled.code.resize(size);
  hiprtcGetCode(program, compiled.code.data());
  hiprtcGetProgramLogSize(program, &size);
  compiled.log.resize(size);
  hiprtcGetProgramLog(program, compiled.log.data());
  hiprtcDestroyProgram(&program);
  return compiled;
}

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_COMPILE_SOURCE_H_
