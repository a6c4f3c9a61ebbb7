// Files that are whole or else seen to be damaged: a magic, a checksum and a payload.

#ifndef SUBJIT_CACHE_CHECKED_FILE_H_
#define SUBJIT_CACHE_CHECKED_FILE_H_

#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "support/digest.h"

namespace subjit {

// What the name of a file that is being written ends in. Each X stands for a letter or a digit.
inline constexpr std::string_view kUnfinishedSuffix = ".XXXXXX";

// The checksum covers `key`, so a file that was written for another key counts as damaged.
std::optional<std::string> ReadCheckedFile(int descriptor, const Digest& key);

// Writes beside `path` and renames into place. A file takes at most 1 GiB.
std::error_code WriteCheckedFile(const std::string& path, const Digest& key,
                                 std::string_view payload);

// Why no code may be loaded from the open file or folder at `path`, and what to do. Nothing if only
// this user and root can write to it.
std::optional<std::string> Distrust(int descriptor, const std::string& path);

}  // namespace subjit

#endif  // SUBJIT_CACHE_CHECKED_FILE_H_
