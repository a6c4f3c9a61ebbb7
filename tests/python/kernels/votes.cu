// Per element, how many before it in its warp are positive. Per warp, its votes.
__global__ void votes(const float* x, int* ranks, unsigned* masks, bool* some, bool* every) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x & 31;
  const unsigned positive = __ballot_sync(0xffffffff, x[i] > 0);
  const int any = __any_sync(0xffffffff,  // The whole warp.
                             x[i] > 0);
  const int all = __all_sync(__activemask(), x[i] > 0);
  ranks[i] = __popc(positive & ((1u << lane) - 1));
  if (lane == 0) {
    masks[i / 32] = positive;
    some[i / 32] = any;
    every[i / 32] = all;
  }
}
