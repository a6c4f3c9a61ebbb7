// Lays out buffers that come and go within one block of memory.
//
// Each goes into the tightest gap that holds it at the example's sizes: a small arena is also one
// that stays in cache. That puts buffers that live at the same time in an order, which then gives
// their offsets at any sizes.

#ifndef SUBJIT_COMPILER_PROGRAM_ARENA_H_
#define SUBJIT_COMPILER_PROGRAM_ARENA_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "compiler/ir/dim.h"

namespace subjit {

class Arena {
 public:
  // Buffers are numbered from 0.
  int Allocate(Dim bytes);
  void Free(int buffer);

  struct Layout {
    std::vector<Dim> offsets;
    Dim bytes;
  };
  Layout Finish() const;

 private:
  struct Buffer {
    Dim bytes;
    int64_t offset = 0;      // In the example.
    std::vector<int> below;  // Its neighbours there, at one time or another.
  };

  int64_t FindGap(int64_t bytes);
  void AddGap(int64_t offset, int64_t bytes);
  void RemoveGap(int64_t offset);

  std::vector<Buffer> buffers_;
  std::map<int64_t, int> living_;                  // By offset.
  std::map<int64_t, int64_t> gaps_;                // Offset to bytes.
  std::set<std::pair<int64_t, int64_t>> by_size_;  // Bytes and offset.
  int64_t size_ = 0;
};

}  // namespace subjit

#endif  // SUBJIT_COMPILER_PROGRAM_ARENA_H_
