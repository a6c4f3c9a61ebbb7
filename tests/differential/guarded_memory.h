// Memory between two inaccessible pages. Sanitizers cannot see into generated code, but the MMU can.

#ifndef SUBJIT_TESTS_DIFFERENTIAL_GUARDED_MEMORY_H_
#define SUBJIT_TESTS_DIFFERENTIAL_GUARDED_MEMORY_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace subjit::differential {

// The bytes touch the guard after them, or the one before. They start as all ones: NaN or -1.
inline std::shared_ptr<std::byte> AllocateGuarded(int64_t bytes, bool at_end) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t inner = (bytes + page - 1) / page * page;
  const int64_t whole = inner + 2 * page;
  void* mapping = mmap(nullptr, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) std::abort();
  std::byte* start = static_cast<std::byte*>(mapping) + page;
  if (mprotect(start, inner, PROT_READ | PROT_WRITE) != 0) std::abort();
  std::memset(start, 0xff, inner);
  return {at_end ? start + inner - bytes : start, [=](std::byte*) { munmap(mapping, whole); }};
}

}  // namespace subjit::differential

#endif  // SUBJIT_TESTS_DIFFERENTIAL_GUARDED_MEMORY_H_
