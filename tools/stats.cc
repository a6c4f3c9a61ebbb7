#include "tools/stats.h"

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "subjit/subjit.hpp"
#include "tools/files.h"

namespace subjit::tools {

void WriteStats(Stats stats, const std::string& path) {
  if (path.empty()) return;
  stats.merge(Counters());
  nlohmann::json json;
  for (const auto& [name, value] : stats) {
    const auto whole = static_cast<int64_t>(value);
    json[name] =
        static_cast<double>(whole) == value ? nlohmann::json(whole) : nlohmann::json(value);
  }
  WriteFile(path, json.dump(2) + "\n");
}

}  // namespace subjit::tools
