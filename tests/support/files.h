// Files for tests.

#ifndef SUBJIT_TESTS_SUPPORT_FILES_H_
#define SUBJIT_TESTS_SUPPORT_FILES_H_

#include <string>
#include <string_view>

namespace subjit {

// A new, empty folder, removed with its contents on destruction.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  // Writes a file, making the folders in `name`, and returns its path.
  std::string Write(const std::string& name, std::string_view bytes) const;

 private:
  std::string path_;
};

std::string ReadFile(const std::string& path);

}  // namespace subjit

#endif  // SUBJIT_TESTS_SUPPORT_FILES_H_
