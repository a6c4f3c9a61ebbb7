find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(subjit_cli
  cache.cc
  commands.cc
  compare/cases.cc
  compare/compare.cc
  compare/engine.cc
  compare/first_difference.cc
  compare/report.cc
  console.cc
  files.cc
  hipify.cc
  input_files.cc
  inputs.cc
  main.cc
  output_folder.cc
  profile.cc
  scratch_folder.cc
  selftest.cc
  selftest_bench.cc
  shape_sets.cc
  stats.cc
  tensors.cc
  trial.cc
  tune.cc
  verify.cc
  warm.cc)
file(READ device/rotate.inc rotate)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS device/rotate.inc)
file(CONFIGURE OUTPUT rotate_source.h CONTENT "inline constexpr char kRotateSource[] = R\"cu(@rotate@)cu\";\n" @ONLY)
file(READ compare/run_engine.py run_engine)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS compare/run_engine.py)
file(CONFIGURE OUTPUT run_engine_source.h CONTENT "inline constexpr char kRunEngineSource[] = R\"py(@run_engine@)py\";\n" @ONLY)
set_target_properties(subjit_cli PROPERTIES OUTPUT_NAME subjit)
target_include_directories(subjit_cli PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(subjit_cli PRIVATE subjit::subjit Threads::Threads CLI11::CLI11 nlohmann_json::nlohmann_json)
# The command writes files and escapes text by the library's rules, which the C API does not offer.
target_link_libraries(subjit_cli PRIVATE subjit_graph)
target_link_options(subjit_cli PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)
