// Shuffles of doubles: running sums over groups of 8 lanes, and rotations within 8 and within 32.
template <class T, int kFactor>
__device__ T times(T x) { return x * kFactor; }

__global__ void segments(const double* x, double* sums, double* near, double* far) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = i % 32;
  double sum = x[i];
  for (int step = 1; step < 8; step *= 2) {
    const double before = __shfl_up_sync(0xffffffff, sum, step, 8);
    if (lane % 8 >= step) sum += before;
  }
  sums[i] = sum;
  near[i] = __shfl_sync(0xffffffff, x[i], lane + 3, 8);
  far[i] = __shfl_sync(0xffffffff, times<double, 2>(x[i]), lane + 5);
}
