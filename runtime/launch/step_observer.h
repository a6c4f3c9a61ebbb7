// What a host may follow of a call on a CPU. It is the call's Interrupt too.

#ifndef SUBJIT_RUNTIME_LAUNCH_STEP_OBSERVER_H_
#define SUBJIT_RUNTIME_LAUNCH_STEP_OBSERVER_H_

#include "runtime/device/interrupt.h"
#include "runtime/device/profile.h"

namespace subjit {

// All of it is called on the caller's thread.
class StepObserver : public Interrupt {
 public:
  // Whether it wants the next two.
  virtual bool traces() const = 0;

  // `kernel` has no times.
  virtual void BeginKernel(const KernelTime& kernel) = 0;
  virtual void EndKernel() = 0;

  // No later step of the launch reads the argument at this position.
  virtual void Release(int argument) = 0;
};

}  // namespace subjit

#endif  // SUBJIT_RUNTIME_LAUNCH_STEP_OBSERVER_H_
