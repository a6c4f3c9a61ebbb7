// What the emulator's two interfaces share.

#ifndef SUBJIT_TESTS_EMULATOR_HOST_CALLS_H_
#define SUBJIT_TESTS_EMULATOR_HOST_CALLS_H_

#include "tests/emulator/machine.h"

namespace subjit::emulator {

// The calling thread's.
int CurrentDevice();

// Makes a failure the thread's last error, and returns its code.
hipError_t Report(const Outcome& outcome);

// Reports `call(machine)`, as a call that waits, allocates or frees.
template <typename Call>
hipError_t Blocking(const Call& call) {
  const Outcome outcome = Machine::Get().AdmitBlockingCall();
  return Report(outcome.ok() ? call(Machine::Get()) : outcome);
}

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_HOST_CALLS_H_
