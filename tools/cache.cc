#include "tools/cache.h"

#include <cstdint>
#include <ctime>
#include <iomanip>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

#include "subjit/subjit.hpp"
#include "tools/commands.h"
#include "tools/console.h"

namespace subjit::tools {
namespace {

std::string FormatBytes(int64_t bytes) { return std::to_string(bytes >> 10) + " KiB"; }

std::string FormatTime(std::time_t time) {
  std::ostringstream text;
  text << std::put_time(std::localtime(&time), "%F %T");
  return text.str();
}

void Prune(const Options& options) { Print("freed " + FormatBytes(cache::Prune(options)) + "\n"); }

}  // namespace

void ShowCache(const Request& request) {
  std::map<std::string, int64_t> counts;
  int64_t bytes = 0;
  for (const cache::Entry& entry : cache::List(MakeOptions(request))) {
    ++counts[entry.kind];
    bytes += entry.bytes;
    if (!entry.description.empty()) {
      Print(FormatTime(entry.last_used) + "  " + entry.description + "\n");
    }
  }
  Print(Count(counts["program"], "program") + " of " + Count(counts["subgraph"], "subgraph") +
        ", and " + Count(counts["kernel"], "kernel") + ", in " + FormatBytes(bytes) + "\n");
}

void VerifyCache(const Request& request) {
  int64_t files = 0;
  int64_t damaged = 0;
  for (const cache::Entry& entry : cache::List(MakeOptions(request))) {
    ++files;
    if (!entry.damaged) continue;
    ++damaged;
    Print("damaged: " + entry.path + "\n");
  }
  if (damaged > 0) {
    throw std::runtime_error("found " + Count(damaged, "damaged file") +
                             "; nothing is loaded from such a file, and it may be deleted");
  }
  Print("checked " + Count(files, "file") + ", and none is damaged\n");
}

void PruneCache(const Request& request) { Prune(MakeOptions(request)); }

void ClearCache(const Request& request) {
  Options options = MakeOptions(request);
  options.Set("disk_cache_bytes", "0");
  Prune(options);
}

}  // namespace subjit::tools
