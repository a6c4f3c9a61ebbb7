#include "tools/files.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "tools/console.h"

namespace subjit::tools {

std::string ReadFile(const std::string& path, size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(limit, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(limit));
  if (!file && !file.eof()) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + Quote(path));
  }
  bytes.resize(file.gcount());
  return bytes;
}

void WriteFile(const std::string& path, const std::string& bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + Quote(path));
}

}  // namespace subjit::tools
