#include "runtime/report/profile_totals.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

namespace subjit::report {
namespace {

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Accumulate(const ProfileRow& part, ProfileRow& sum) {
  sum.calls += part.calls;
  sum.seconds += part.seconds;
  sum.work.flops += part.work.flops;
  sum.work.bytes += part.work.bytes;
}

std::vector<ProfileRow> SlowestFirst(const auto& rows_by_key) {
  std::vector<ProfileRow> rows;
  rows.reserve(rows_by_key.size());
  for (const auto& [key, row] : rows_by_key) rows.push_back(row);
  std::ranges::stable_sort(rows, std::greater(), [](const ProfileRow& row) {
    return std::pair(row.seconds, row.fused_seconds);
  });
  return rows;
}

}  // namespace

void ProfileTotals::Add(const Profile& profile) {
  const std::lock_guard lock(mutex_);
  for (const KernelTime& time : profile) {
    FusedNodes fused = DescribeFused(*time.body, time.sources, ops_by_name_);
    Key key = {std::move(fused.ops), time.work.flops, time.work.bytes, std::move(fused.names)};
    const int order = static_cast<int>(kernels_.size());
    kernels_.try_emplace(std::move(key), Samples{order})
        .first->second.seconds.push_back(
            std::chrono::duration<double>(time.end - time.start).count());
  }
}

std::vector<ProfileRow> ProfileTotals::ByKernel(int runs) const {
  const std::lock_guard lock(mutex_);
  std::map<int, const std::pair<const Key, Samples>*> in_order;
  for (const auto& kernel : kernels_) in_order[kernel.second.order] = &kernel;
  std::map<Key, ProfileRow> rows;
  for (const auto& [order, kernel] : in_order) {
    const auto& [ops, flops, bytes, names] = kernel->first;
    const std::vector<double>& seconds = kernel->second.seconds;
    const double calls = static_cast<double>(seconds.size()) / runs;
    ProfileRow& row =
        rows.try_emplace({ops, flops, bytes, {}}, ProfileRow{{ops, names}}).first->second;
    Accumulate({{}, calls, calls * Median(seconds), {calls * flops, calls * bytes}}, row);
    row.fused_seconds = row.seconds;
  }
  return SlowestFirst(rows);
}

std::vector<ProfileRow> ProfileTotals::ByOpType(int runs) const {
  std::map<std::string, ProfileRow> rows;
  for (const ProfileRow& kernel : ByKernel(runs)) {
    Accumulate(kernel, rows[kernel.fused.ops.front()]);
    for (const std::string& op : kernel.fused.ops) {
      rows[op].fused.ops = {op};
      rows[op].fused_seconds += kernel.seconds;
    }
  }
  return SlowestFirst(rows);
}

}  // namespace subjit::report
