// subjit_profile_*

#include <cstdint>
#include <string>

#include "absl/strings/str_join.h"
#include "api/boundary.h"
#include "api/profile_handle.h"
#include "graph/printable.h"
#include "runtime/report/profile_table.h"

namespace subjit::api {
namespace {

absl::Status CheckAtLeast(const char* name, int32_t value, int32_t least) {
  if (value >= least) return absl::OkStatus();
  return InvalidArgument("`", name, "` is ", value, "; expected ", least, " or more");
}

}  // namespace

extern "C" subjit_status* subjit_profile_create(int ops_by_name, subjit_profile** profile) {
  return Enter([&] {
    SUBJIT_REQUIRE(profile);
    *profile = new subjit_profile{report::ProfileTotals(ops_by_name != 0)};
    return absl::OkStatus();
  });
}

extern "C" void subjit_profile_destroy(subjit_profile* profile) { delete profile; }

extern "C" subjit_status* subjit_profile_list(const subjit_profile* profile, int by_op_type,
                                              int32_t runs, subjit_profile_row_visitor visit,
                                              void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(profile);
    SUBJIT_REQUIRE(visit);
    SUBJIT_RETURN_IF_ERROR(CheckAtLeast("runs", runs, 1));
    const report::ProfileTotals& totals = profile->totals;
    for (const report::ProfileRow& row :
         by_op_type != 0 ? totals.ByOpType(runs) : totals.ByKernel(runs)) {
      const std::string ops = Printable(absl::StrJoin(row.fused.ops, ", "));
      const std::string nodes = Printable(absl::StrJoin(row.fused.names, ", "));
      SUBJIT_RETURN_IF_ERROR(Visit(visit, user,
                                   {.ops = ops.c_str(),
                                    .nodes = nodes.c_str(),
                                    .calls = row.calls,
                                    .seconds = row.seconds,
                                    .fused_seconds = row.fused_seconds,
                                    .flops = row.work.flops,
                                    .bytes = row.work.bytes}));
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_profile_format(const subjit_profile* profile, int32_t runs,
                                                int32_t columns, subjit_text_visitor visit,
                                                void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(profile);
    SUBJIT_REQUIRE(visit);
    SUBJIT_RETURN_IF_ERROR(CheckAtLeast("runs", runs, 1));
    SUBJIT_RETURN_IF_ERROR(CheckAtLeast("columns", columns, report::kFewestColumns));
    return ImportStatus(visit(user, report::FormatProfile(profile->totals, runs, columns).c_str()));
  });
}

}  // namespace subjit::api
