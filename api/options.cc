// subjit_options_*, and the lists of options, devices and counters.

#include "api/options.h"

#include <string>
#include <utility>

#include "api/boundary.h"
#include "cache/counters.h"
#include "runtime/device/registry/devices.h"

namespace subjit::api {

absl::StatusOr<Options> ImportOptions(const subjit_options* options) {
  if (options == nullptr) return OptionsFromEnvironment();
  return options->options;
}

extern "C" subjit_status* subjit_options_create(subjit_options** options) {
  return Enter([&] {
    SUBJIT_REQUIRE(options);
    SUBJIT_ASSIGN_OR_RETURN(Options initial, OptionsFromEnvironment());
    *options = new subjit_options{std::move(initial)};
    return absl::OkStatus();
  });
}

extern "C" void subjit_options_destroy(subjit_options* options) { delete options; }

extern "C" subjit_status* subjit_options_set(subjit_options* options, const char* name,
                                             const char* value) {
  return Enter([&] {
    SUBJIT_REQUIRE(options);
    SUBJIT_REQUIRE(name);
    SUBJIT_REQUIRE(value);
    return SetOption(options->options, name, value);
  });
}

extern "C" subjit_status* subjit_list_options(subjit_option_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(visit);
    for (const OptionInfo& info : OptionTable()) {
      SUBJIT_RETURN_IF_ERROR(Visit(
          visit, user, {.name = info.name, .value_name = info.value_name, .help = info.help}));
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_list_devices(subjit_device_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(visit);
    for (const DeviceReport& report : QueryDevices()) {
      const std::string error(report.status.message());
      SUBJIT_RETURN_IF_ERROR(Visit(visit, user,
                                   {.id = report.id.c_str(),
                                    .error = report.status.ok() ? nullptr : error.c_str(),
                                    .name = report.name.c_str(),
                                    .arch = report.arch.c_str()}));
    }
    return absl::OkStatus();
  });
}

extern "C" subjit_status* subjit_list_counters(subjit_counter_visitor visit, void* user) {
  return Enter([&] {
    SUBJIT_REQUIRE(visit);
    for (const CounterInfo& info : kCounters) {
      SUBJIT_RETURN_IF_ERROR(
          Visit(visit, user, {.name = info.name, .value = ReadCounter(info.counter)}));
    }
    return absl::OkStatus();
  });
}

}  // namespace subjit::api
