#ifndef SUBJIT_TESTS_API_FROM_C_H_
#define SUBJIT_TESTS_API_FROM_C_H_

#include <subjit/subjit.h>

DLPACK_EXTERN_C subjit_status* subjit_test_negate(const float* x, float* y, int64_t count);

// Registers com.example.Shift, which adds its attribute "term" to a vector.
DLPACK_EXTERN_C subjit_status* subjit_test_register_shift(void);

#endif  // SUBJIT_TESTS_API_FROM_C_H_
