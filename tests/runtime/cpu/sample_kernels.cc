// A CpuKernel that calls the C and math libraries, named for the digest that is all zeros.

#include <cmath>
#include <cstdint>
#include <cstring>

extern "C" void subjit_000000000000000000000000(void* const* buffers, const int64_t* parameters,
                                                int64_t begin, int64_t end, void* scratch) {
  auto* const staged = static_cast<float*>(scratch);
  std::memcpy(staged, static_cast<float*>(buffers[0]) + begin, (end - begin) * sizeof(float));
  for (int64_t i = begin; i < end; ++i) {
    static_cast<float*>(buffers[1])[i] = fmodf(staged[i - begin], parameters[0]) * 0.5F;
  }
}
