// The options handle.

#ifndef SUBJIT_API_OPTIONS_H_
#define SUBJIT_API_OPTIONS_H_

#include "absl/status/statusor.h"
#include "runtime/launch/options.h"
#include "subjit/subjit.h"

struct subjit_options {
  subjit::Options options;
};

namespace subjit::api {

// Null stands for the environment's.
absl::StatusOr<Options> ImportOptions(const subjit_options* options);

}  // namespace subjit::api

#endif  // SUBJIT_API_OPTIONS_H_
