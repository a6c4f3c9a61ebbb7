#include "tests/emulator/allocation.h"

#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "tests/emulator/grid.h"

namespace subjit::emulator {
namespace {

constexpr size_t kGuardBytes = 1 << 20;

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
size_t PageBytes(size_t size) { return RoundUp(size, 4096); }

// From the bytes to their address. The mapping is twice this.
size_t Distance(size_t size) { return kGuardBytes + PageBytes(size); }

}  // namespace

std::unique_ptr<Allocation> Allocation::Make(int device, size_t size) {
  void* mapping = mmap(nullptr, 2 * Distance(size), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::unique_ptr<Allocation> made(new Allocation(device, size, static_cast<uint8_t*>(mapping)));
  uint8_t* pages = made->mapping_ + kGuardBytes;
  if (mprotect(pages, PageBytes(size), PROT_READ | PROT_WRITE) != 0) return nullptr;
  std::fill_n(pages, PageBytes(size), kPoison);
  return made;
}

Allocation::~Allocation() { munmap(mapping_, 2 * Distance(size_)); }

uint8_t* Allocation::bytes() const { return mapping_ + Distance(size_) - RoundUp(size_, 256); }

uint8_t* Allocation::address() const { return bytes() + Distance(size_); }

uint8_t* Allocation::Translate(const void* address) const {
  return bytes() + (static_cast<const uint8_t*>(address) - this->address());
}

bool Allocation::WasOverrun() {
  bool overrun = false;
  for (const std::span<uint8_t> margin : {std::span(mapping_ + kGuardBytes, bytes()),
                                          std::span(bytes() + size_, mapping_ + Distance(size_))}) {
    overrun |= std::ranges::count(margin, kPoison) != std::ssize(margin);
    std::ranges::fill(margin, kPoison);
  }
  return overrun;
}

}  // namespace subjit::emulator
