#ifndef SUBJIT_TOOLS_STOPWATCH_H_
#define SUBJIT_TOOLS_STOPWATCH_H_

#include <chrono>

namespace subjit::tools {

class Stopwatch {
 public:
  double Seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_STOPWATCH_H_
