// What a subjit_profile is.
#ifndef SUBJIT_API_PROFILE_HANDLE_H_
#define SUBJIT_API_PROFILE_HANDLE_H_

#include "runtime/report/profile_totals.h"

struct subjit_profile {
  subjit::report::ProfileTotals totals;
};

#endif  // SUBJIT_API_PROFILE_HANDLE_H_
