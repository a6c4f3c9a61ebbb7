#include "tools/console.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <system_error>

#include "graph/printable.h"

namespace subjit::tools {
namespace {

std::atomic<bool> progress_is_shown = false;
std::atomic<bool> verbose = false;
std::atomic<bool> quiet = false;

void ClearProgress() {
  if (progress_is_shown.exchange(false)) std::fputs("\r\033[K", stderr);
}

template <typename T>
std::string Format(const char* format, T value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), format, value);
  return text.data();
}

}  // namespace

void Report(const std::string& kind, const std::string& message) {
  ClearProgress();
  std::fprintf(stderr, "subjit: %s: %s\n", kind.c_str(), Printable(message).c_str());
}

void Note(const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> reported;
  const std::lock_guard lock(mutex);
  if (!quiet && reported.insert(message).second) Report("note", message);
}

void ShowProgress(const std::string& activity) {
  if (quiet || isatty(STDERR_FILENO) == 0) return;
  // Wrapping is off while the line is written, so that one carriage return can take it back.
  std::fprintf(stderr, "\r\033[K\033[?7l%s...\033[?7h", Printable(activity).c_str());
  progress_is_shown = true;
}

void Print(const std::string& text) {
  if (quiet) return;
  ClearProgress();
  std::fputs(Printable(text).c_str(), stdout);
}

void PrintVerbatim(const std::string& text) {
  if (isatty(STDOUT_FILENO) != 0) return Print(text);
  ClearProgress();
  std::fwrite(text.data(), 1, text.size(), stdout);
}

void FlushOutput() {
  ClearProgress();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
  }
}

Context ConsoleContext() {
  Context context;
  context.log = [](void*, subjit_log_level level, const char* message) {
    if (level != SUBJIT_LOG_INFO) return Report("warning", message);
    verbose ? Report("info", message) : ShowProgress(message);
  };
  return context;
}

void BeVerbose() { verbose = true; }
void BeQuiet() { quiet = true; }

std::string Quote(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += byte < ' ' || byte == 0x7f ? Format("\\x%02x", byte) : std::string(1, c);
  }
  return quoted + '"';
}

std::string Count(double count, const std::string& noun) {
  return std::to_string(static_cast<int64_t>(count)) + " " + noun + (count == 1 ? "" : "s");
}

std::string FormatNumber(double value) { return Format("%.3g", value); }

std::string FormatDuration(double seconds) {
  constexpr double kRoundsToThousand = 999.5;
  if (seconds * 1e9 < kRoundsToThousand) return Format("%.3g ns", seconds * 1e9);
  if (seconds * 1e6 < kRoundsToThousand) return Format("%.3g us", seconds * 1e6);
  if (seconds * 1e3 < kRoundsToThousand) return Format("%.3g ms", seconds * 1e3);
  return Format("%.2f s", seconds);
}

}  // namespace subjit::tools
