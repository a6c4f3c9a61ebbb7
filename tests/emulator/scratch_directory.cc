#include "tests/emulator/scratch_directory.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace subjit::emulator {

ScratchDirectory::ScratchDirectory()
    : path_(std::filesystem::temp_directory_path() / "subjit-emulator-XXXXXX") {
  mkdtemp(path_.data());
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchDirectory::Write(const std::string& name, std::string_view contents) const {
  std::ofstream(Path(name), std::ios::binary) << contents;
  return Path(name);
}

std::string ScratchDirectory::Read(const std::string& name) const {
  std::ifstream file(Path(name), std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace subjit::emulator
