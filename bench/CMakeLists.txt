find_package(benchmark REQUIRED)

add_executable(launch_benchmark launch_benchmark.cc)
target_link_libraries(launch_benchmark PRIVATE subjit::subjit benchmark::benchmark_main)
