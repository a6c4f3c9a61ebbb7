// Draws an explanation as an SVG file that refers to nothing outside itself.
//
// Kernels and host nodes are cards in one column, in the order that they run, so a large model only
// makes the picture longer. An arrow to the next card is straight, and the others run in lanes on
// the left. A card's tooltip has all its nodes.

#ifndef SUBJIT_RUNTIME_REPORT_PICTURE_H_
#define SUBJIT_RUNTIME_REPORT_PICTURE_H_

#include <string>

#include "runtime/report/explanation.h"

namespace subjit::report {

std::string DrawSvg(const Explanation& explanation);

}  // namespace subjit::report

#endif  // SUBJIT_RUNTIME_REPORT_PICTURE_H_
