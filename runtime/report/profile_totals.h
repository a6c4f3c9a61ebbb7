// Adds up the kernels' times of many calls, by kernel and by op type. Thread-safe.

#ifndef SUBJIT_RUNTIME_REPORT_PROFILE_TOTALS_H_
#define SUBJIT_RUNTIME_REPORT_PROFILE_TOTALS_H_

#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/device/profile.h"
#include "runtime/report/fused_nodes.h"

namespace subjit::report {

// Its numbers are sums over its calls in one run.
struct ProfileRow {
  FusedNodes fused;  // The names are those of its first kernel.
  double calls = 0;
  double seconds = 0;
  Work work;
  double fused_seconds = 0;  // For an op type: of all kernels that have it, whichever op leads.
};

class ProfileTotals {
 public:
  explicit ProfileTotals(bool ops_by_name) : ops_by_name_(ops_by_name) {}

  void Add(const Profile& profile);

  // The slowest row comes first. Each call counts with the median time of its kernel, and the sums
  // are divided by `runs`.
  //
  // Kernels with the same ops and work share a row, as those of equal layers do.
  std::vector<ProfileRow> ByKernel(int runs) const;
  // A kernel counts whole for its leading op, since the ops in it cannot be timed apart.
  std::vector<ProfileRow> ByOpType(int runs) const;

 private:
  struct Samples {
    int order = 0;
    std::vector<double> seconds;
  };
  // The ops, the flops, the bytes and the names.
  using Key = std::tuple<std::vector<std::string>, double, double, std::vector<std::string>>;

  const bool ops_by_name_;
  mutable std::mutex mutex_;
  std::map<Key, Samples> kernels_;
};

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_PROFILE_TOTALS_H_
