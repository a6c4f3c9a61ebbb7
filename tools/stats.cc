#include "tools/stats.h"

#include <cerrno>
#include <cstdint>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <system_error>

#include "subjit/subjit.hpp"
#include "tools/console.h"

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
  std::ofstream file(path);
  file << json.dump(2) << '\n';
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + Quote(path));
}

}  // namespace subjit::tools
