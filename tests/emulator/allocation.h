#ifndef SUBJIT_TESTS_EMULATOR_ALLOCATION_H_
#define SUBJIT_TESTS_EMULATOR_ALLOCATION_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace subjit::emulator {

// A piece of device memory. Its address, which the host gets, faults on any access; the emulator
// translates it to where the bytes really are. They start as poison, and lie between guard pages:
//
//   | guard | poison, bytes, poison | guard | what `address` points into |
//
// The bytes end as near to the second guard as an alignment of 256 allows.
class Allocation {
 public:
  // Null if the host is out of memory.
  static std::unique_ptr<Allocation> Make(int device, size_t size);
  ~Allocation();

  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  int device() const { return device_; }
  size_t size() const { return size_; }
  uint8_t* address() const;
  uint8_t* Translate(const void* address) const;

  // Whether something wrote to the poison around the bytes since the last call.
  bool WasOverrun();

 private:
  Allocation(int device, size_t size, uint8_t* mapping)
      : device_(device), size_(size), mapping_(mapping) {}

  uint8_t* bytes() const;

  int device_;
  size_t size_;
  uint8_t* mapping_;
};

}  // namespace subjit::emulator

#endif  // SUBJIT_TESTS_EMULATOR_ALLOCATION_H_
