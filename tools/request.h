// What the command line asks for.

#ifndef SUBJIT_TOOLS_REQUEST_H_
#define SUBJIT_TOOLS_REQUEST_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace subjit::tools {

struct InputRequest {
  std::vector<std::string> files;   // "NAME=FILE", or "FILE.npz"
  std::vector<std::string> shapes;  // "NAME=1x128", where NAME is an input or a dimension.
  uint32_t seed = 0;
};

struct Request {
  std::vector<std::string> models;
  InputRequest inputs;
  std::map<std::string, std::string> options;  // The library's, by name.
  std::string stats_file;
  bool verbose = false;

  // run
  std::string output_dir;
  std::string output_format = "npy";
  bool verify = false;
  std::optional<double> tolerance;

  // bench
  double seconds = 1;
  int64_t runs = 0;
  bool profile = false;
  std::string trace_file;

  // warm
  std::vector<std::string> warm_sources;
  bool tune = false;
  double tune_seconds = 20;

  // compare, with `tolerance`, `seconds` and `runs`
  bool prints_json = false;
  int new_shapes = 8;
  std::string python;

  // hipify, with `output_dir`
  std::vector<std::string> kernel_files;

  // explain
  bool show_ir = false;
  bool show_code = false;
  bool show_asm = false;
  bool times_kernels = false;  // In selftest.
  bool show_times = false;
  std::string dump_after;
  std::string save_file;
  std::string svg_file;
};

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_REQUEST_H_
