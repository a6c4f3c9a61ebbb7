// One row per processor. A GPU's row is named after its architecture, and describes one common card
// of it. Only sm_90's times, and the rules for splitting reductions, were measured.
//
// Not yet checked against their sources: the x86 caches, NVIDIA's SM counts and L2 sizes but for
// sm_90's, and the rows of gfx1151 and gfx1201.

#include <algorithm>
#include <array>

#include "compiler/target/machine.h"

namespace subjit {
namespace {

constexpr int64_t kKiB = 1 << 10;
constexpr int64_t kMiB = 1 << 20;

// Down columns, chunks are short so that the prefetchers can follow all the rows in flight.
constexpr Machine Cpu(std::string_view name, int64_t l1_kib, int64_t l2_kib, int64_t l3_mib) {
  return {.name = name,
          .l1_bytes = l1_kib * kKiB,
          .l2_bytes = l2_kib * kKiB,
          .l3_bytes = l3_mib * kMiB,
          .split_rows = {8, 1 << 17, 1 << 14},
          .split_few_columns = {127, 1 << 13, 1 << 9},
          .split_columns = {INT64_MAX, 1 << 8, 1 << 5},
          .attention = {128, 16, 16, 1024, 256}};
}

// Measured on an H100. A larger tile reads less for each product, and a smaller one shares the work
// out more evenly.
constexpr auto kHopperTiles = std::to_array<GemmTile>({
    {64, 64, 4, 0.19, 0.8},
    {64, 64, 8, 0.21, 0.8},
    {128, 64, 4, 0.29, 1.2},
    {64, 128, 3, 0.28, 1.3},
    {128, 128, 3, 0.44, 1.5},
    {128, 128, 5, 0.43, 3.0},
    {128, 192, 5, 0.56, 3.8},
    {128, 256, 4, 0.73, 4.5},
});

constexpr Machine Gpu(std::string_view name, int units, int threads, int shared_kib, int l2_mib,
                      bool measured = false) {
  Machine gpu = {.name = name,
                 .l2_bytes = l2_mib * kMiB,
                 .compute_units = units,
                 .threads_per_unit = threads,
                 .shared_bytes_per_unit = shared_kib << 10,
                 .gemm_tiles = kHopperTiles,
                 .split_k_time = 1.8,
                 .kernel_time = 2.5,
                 .bytes_per_microsecond = 3e6,
                 .gemm_tiles_measured = measured};
  gpu.split_rows = {gpu.blocks_that_fill(), 1 << 16, 1 << 13};
  gpu.split_few_columns = gpu.split_columns = {gpu.threads_that_fill() / 2, 1 << 10, 1 << 7};
  gpu.split_row_scans = {gpu.threads_that_fill() / 128, 1 << 11, 1 << 10};
  gpu.split_column_scans = {gpu.threads_that_fill() / 8, 1 << 7, 1 << 5};
  gpu.top_k = {1 << 12, 1 << 19};
  gpu.attention = {1024, 64, units, 512, 64};
  return gpu;
}

// Not measured: the times are Hopper's, for want of others. With 64 KiB of shared memory, each tile
// leaves a compute unit at least two waves for each SIMD.
constexpr auto kAmdTiles = std::to_array<GemmTile>({
    {64, 64, 1, 0.19, 0.8},
    {128, 64, 1, 0.29, 1.2},
    {128, 128, 1, 0.44, 1.5},
});

constexpr Machine Amd(std::string_view name, int units, int threads, int shared_kib, int l2_mib) {
  Machine gpu = Gpu(name, units, threads, shared_kib, l2_mib);
  gpu.gemm_tiles = kAmdTiles;
  return gpu;
}

constexpr auto kMachines = std::to_array<Machine>({
    // L1 and L2 in KiB, and L3 in MiB, from the makers' product specifications. An EPYC's L3 is
    // that of one chiplet, and a Xeon's that of a model with 32 cores. Code for a level such as
    // x86-64-v4 must serve any of them, and is scheduled with Zen 4's numbers.
    Cpu("generic", 32, 1024, 32), Cpu("znver3", 32, 512, 32), Cpu("znver4", 32, 1024, 32),
    Cpu("znver5", 48, 1024, 32), Cpu("icelake-server", 48, 1280, 48),
    Cpu("sapphirerapids", 48, 2048, 60), Cpu("graniterapids", 48, 2048, 144),
    // Graviton2, 3 and 4, from AWS's Graviton Technical Guide.
    Cpu("neoverse-n1", 64, 1024, 32), Cpu("neoverse-v1", 64, 1024, 32),
    Cpu("neoverse-v2", 64, 2048, 36),

    // SMs, threads and KiB of shared memory for each, and L2 in MiB. The middle two are from
    // cuda::arch_traits in NVIDIA's CCCL, and the others from the card's product specifications.
    Gpu("sm_75", 40, 1024, 64, 4),                        // T4
    Gpu("sm_80", 108, 2048, 164, 40),                     // A100
    Gpu("sm_86", 72, 1536, 100, 6),                       // A10
    Gpu("sm_89", 142, 1536, 100, 96),                     // L40
    Gpu("sm_90", 132, 2048, 228, 50, /*measured=*/true),  // H100 SXM
    Gpu("sm_100", 148, 2048, 228, 126),                   // B200
    Gpu("sm_120", 170, 1536, 100, 96),                    // RTX 5090

    // The same for CUs, from "GPU hardware specifications" in ROCm's documentation. A CU holds 32
    // waves. RDNA's 128 KiB of shared memory belong to two CUs.
    Amd("gfx90a", 104, 2048, 64, 8),    // MI210
    Amd("gfx942", 304, 2048, 64, 32),   // MI300X
    Amd("gfx950", 256, 2048, 160, 32),  // MI355X
    Amd("gfx1030", 60, 1024, 64, 4),    // Radeon PRO W6800
    Amd("gfx1100", 96, 1024, 64, 6),    // Radeon RX 7900 XTX
    Amd("gfx1151", 40, 1024, 64, 2),    // Radeon 8060S
    Amd("gfx1201", 64, 1024, 64, 8),    // Radeon RX 9070 XT
});

}  // namespace

const Machine* FindMachine(std::string_view name) {
  const auto* const row = std::ranges::find(kMachines, name, &Machine::name);
  return row == kMachines.end() ? nullptr : row;
}

}  // namespace subjit
