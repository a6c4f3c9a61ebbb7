find_package(benchmark REQUIRED)

add_executable(launch_benchmark launch_benchmark.cc)
target_link_libraries(launch_benchmark PRIVATE subjit::subjit benchmark::benchmark_main)

add_executable(machine_peaks machine_peaks.cc)
target_compile_options(machine_peaks PRIVATE -O3 -march=native -ffp-contract=fast)
target_link_libraries(machine_peaks PRIVATE benchmark::benchmark Threads::Threads)
