// The lists and ranges that --shape takes when warming.
//
// Each size is a list of items with commas between: 8, a range 1..512, or one with a step
// 16..512:16. So "ids=1,4x64..128:64" stands for four shapes.

#ifndef SUBJIT_TOOLS_SHAPE_SETS_H_
#define SUBJIT_TOOLS_SHAPE_SETS_H_

#include <string>
#include <vector>

namespace subjit::tools {

bool IsShapeSet(const std::string& text);

// Every way to give each name one plain shape, as in "ids=1x128". Sets with one name are
// alternatives. Throws if there are too many ways.
std::vector<std::vector<std::string>> ExpandShapeSets(const std::vector<std::string>& sets);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_SHAPE_SETS_H_
