// Whole files, in and out. An error names the path and the system's reason.

#ifndef SUBJIT_TOOLS_FILES_H_
#define SUBJIT_TOOLS_FILES_H_

#include <cstddef>
#include <string>

namespace subjit::tools {

// At most the first `limit` bytes.
std::string ReadFile(const std::string& path, size_t limit);

void WriteFile(const std::string& path, const std::string& bytes);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_FILES_H_
