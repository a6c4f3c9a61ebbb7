// Talking to the user. Results go to stdout, and everything else to stderr. Control characters are
// shown as \xNN, so that no name can drive the terminal. Thread-safe.

#ifndef SUBJIT_TOOLS_CONSOLE_H_
#define SUBJIT_TOOLS_CONSOLE_H_

#include <string>

#include "subjit/subjit.hpp"

namespace subjit::tools {

// Prints "subjit: `kind`: `message`".
void Report(const std::string& kind, const std::string& message);

// Reports a note, unless it has been reported already.
void Note(const std::string& message);

// On a terminal, shows what is being waited for, until the next thing is printed.
void ShowProgress(const std::string& activity);

void Print(const std::string& text);

// For a file's contents, which only a terminal gets escaped.
void PrintVerbatim(const std::string& text);

// Throws if anything that was printed could not be written.
void FlushOutput();

// A context whose log goes to Report and ShowProgress, or all to Report after BeVerbose.
Context ConsoleContext();
void BeVerbose();

// From now on, only errors and warnings are shown.
void BeQuiet();

// In double quotes, with quotes, backslashes and control characters escaped.
std::string Quote(const std::string& text);

// "1 kernel", "2 kernels"
std::string Count(double count, const std::string& noun);

// To three significant digits: "0.00123", "1.23e-07".
std::string FormatNumber(double value);

// "850 ns", "1.23 ms"
std::string FormatDuration(double seconds);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_CONSOLE_H_
