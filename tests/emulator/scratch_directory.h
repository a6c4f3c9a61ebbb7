#ifndef SUBJIT_TESTS_EMULATOR_SCRATCH_DIRECTORY_H_
#define SUBJIT_TESTS_EMULATOR_SCRATCH_DIRECTORY_H_

#include <string>
#include <string_view>

namespace subjit::emulator {

// A new temporary directory, removed with its files when this is destroyed.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ~ScratchDirectory();

  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  std::string Path(const std::string& name) const { return path_ + "/" + name; }

  // Returns the file's path. A failure shows when the file is opened.
  std::string Write(const std::string& name, std::string_view contents) const;
  std::string Read(const std::string& name) const;

 private:
  std::string path_;
};

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_SCRATCH_DIRECTORY_H_
