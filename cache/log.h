// The library never prints. What is not an error goes to a callback of the host's.

#ifndef SUBJIT_CACHE_LOG_H_
#define SUBJIT_CACHE_LOG_H_

#include <cstdint>
#include <functional>
#include <string_view>

namespace subjit {

enum class LogLevel : uint8_t {
  kInfo,     // Slow work is starting, and why: a cache miss, or generating code.
  kWarning,  // Results are right but something needs mending, such as an unwritable cache.
};

// Called on the thread of the call that brought it. An empty one drops every message.
using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

}  // namespace subjit

#endif  // SUBJIT_CACHE_LOG_H_
