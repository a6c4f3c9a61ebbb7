// The table itself, and the page that is generated from it.

#include "compiler/lower/op_table.h"

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/lower/differentiable.h"
#include "gtest/gtest.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace subjit::ops {
namespace {

constexpr char kTableHeader[] =
    "| Op | Opsets | Inputs | First input | Known inputs | Gradient |\n"
    "| --- | --- | --- | --- | --- | --- |\n";

std::string Format(Interval interval) {
  if (interval.first == interval.last) return absl::StrCat(interval.first);
  if (interval.last == kAnyNumber) return absl::StrCat(interval.first, "+");
  return absl::StrCat(interval.first, "–", interval.last);
}

std::string Format(DTypeSet dtypes) {
  if (dtypes == kAll) return "any";
  if (dtypes == kStorable) return "any, small types";
  if (dtypes == kNumbers) return "numbers";
  if (dtypes == kIntegers) return "integers";
  const bool has_floats = (dtypes | kFloats) == dtypes;
  std::vector<std::string> names;
  if (has_floats) names.emplace_back("floats");
  for (const DTypeInfo& info : kDTypes) {
    if (dtypes.contains(info.dtype) && !(has_floats && IsFloat(info.dtype))) {
      names.emplace_back(info.name);
    }
  }
  if (dtypes.contains(DType::kInt4))
    names.emplace_back((dtypes | kCoded) == dtypes ? "small types" : "small integers");
  return absl::StrJoin(names, ", ");
}

const char* Format(Differentiable differentiable) {
  if (differentiable == Differentiable::kNoFloats) return "";
  return differentiable == Differentiable::kYes ? "yes" : "no";
}

std::string Table() {
  std::string table = kTableHeader;
  for (const OpInfo* op : AllOps()) {
    if (op->build == nullptr) continue;  // A mark, which only subjit's own passes write.
    std::vector<int> known;
    for (int i = 0; i < 32; ++i) {
      if (op->traits.known.contains(i)) known.push_back(i);
    }
    absl::StrAppend(&table, "| ", op->name, " | ", Format(op->opsets), " | ", Format(op->inputs),
                    " | ", op->inputs.last > 0 ? Format(op->dtypes) : "", " | ",
                    absl::StrJoin(known, ", "), " | ", Format(DifferentiabilityOf(op->name)),
                    " |\n");
  }
  return table;
}

TEST(OpTableTest, ThePageIsCurrent) {
  const std::string page = ReadFile(SUBJIT_OPERATORS_PAGE);
  const std::string current = page.substr(0, page.find(kTableHeader)) + Table();
  if (std::getenv("SUBJIT_UPDATE_DOCS") != nullptr) std::ofstream(SUBJIT_OPERATORS_PAGE) << current;
  EXPECT_EQ(ReadFile(SUBJIT_OPERATORS_PAGE), current)
      << "run SUBJIT_UPDATE_DOCS=1 build/bin/ops_test";
}

TEST(OpTableTest, AnOpsRowsReachTheNewestOpsetWithNoGapOrOverlap) {
  const std::span<const OpInfo* const> rows = AllOps();
  for (size_t i = 0; i < rows.size(); ++i) {
    if (std::strchr(rows[i]->name, '.') != nullptr) continue;  // Its domain has its own opsets.
    const bool continues = i + 1 < rows.size() && std::string(rows[i]->name) == rows[i + 1]->name;
    EXPECT_EQ(rows[i]->opsets.last, continues ? rows[i + 1]->opsets.first - 1 : kNewestOpset)
        << rows[i]->name;
  }
}

TEST(OpTableTest, SaysWhyANodeHasNoRow) {
  const GraphNode add = {.op_type = "Add", .opset = 20, .inputs = {0, 1}, .outputs = {2}};
  EXPECT_OK(FindOp(add));
  const auto changed = [&](auto GraphNode::* field, const auto& value) {
    GraphNode node = add;
    node.*field = value;
    return FindOp(node);
  };
  EXPECT_THAT(changed(&GraphNode::op_type, "Frobnicate"), FailsWith("Frobnicate is not supported"));
  EXPECT_THAT(changed(&GraphNode::domain, "custom"), FailsWith("domain \"custom\""));
  EXPECT_THAT(changed(&GraphNode::opset, kNewestOpset + 1), FailsWith("opsets 6 to "));
  EXPECT_THAT(changed(&GraphNode::inputs, std::vector{0}), FailsWith("takes 2"));
  EXPECT_THAT(changed(&GraphNode::inputs, std::vector{0, kNoValue}),
              FailsWith("cannot be left out"));
  EXPECT_THAT(changed(&GraphNode::outputs, std::vector{2, 3}), FailsWith("gives 1"));
}

}  // namespace
}  // namespace subjit::ops
