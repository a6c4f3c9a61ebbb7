#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/text.h"
#include "compiler/ir/verify.h"
#include "support/status.h"

namespace subjit::ir {
namespace {

using Names = std::map<std::string, Id, std::less<>>;

// Reads one line. The first error is kept, and after it nothing is left to read.
class LineParser {
 public:
  LineParser(std::string_view line, Names& names) : rest_(line), names_(names) {}

  absl::Status AddTo(Function& function) {
    if (Take("return")) {
      while (Take("%")) function.outputs.push_back(ReadId());
    } else if (!AtEnd()) {
      Expect("%");
      const std::string name(ReadWord());
      function.instructions.push_back(ReadInstruction());
      if (!names_.emplace(name, function.size() - 1).second) Fail("a new name, not %" + name);
    }
    if (!AtEnd()) Fail("the end of the line");
    return status_;
  }

 private:
  Instruction ReadInstruction() {
    Instruction instruction;
    Expect(":");
    instruction.type = {ReadDType(), ReadList()};
    Expect("=");
    instruction.primitive = ReadPrimitive(instruction.type);
    while (Take("%")) instruction.operands.push_back(ReadId());
    if (Take("@")) instruction.source = Read<int>();
    return instruction;
  }

  Primitive ReadPrimitive(const Type& type) {
    if (const std::optional<Fn> fn = TakeFn()) return Elementwise{*fn};
    if (TakeWord("parameter")) return Parameter{Read<int>()};
    if (TakeWord("constant")) return Parameter{Read<int>(), true};
    if (TakeWord("literal")) return ReadLiteral(type);
    if (TakeWord("iota")) return Iota{};
    if (TakeWord("view")) return ReadView();
    if (TakeWord("reshape")) return Reshape{};
    if (TakeWord("pad")) return Pad{ReadList("before")};
    if (TakeWord("concat")) return Concat{ReadField("axis")};
    if (TakeWord("gather")) return Gather{};
    if (TakeWord("scatter")) return Scatter{TakeFn()};
    if (TakeWord("reduce")) {
      Reduce reduce = {ReadFn()};
      for (const Dim axis : ReadList("axes")) reduce.axes.push_back(static_cast<int>(axis.value()));
      return reduce;
    }
    if (TakeWord("scan")) return Scan{ReadFn(), ReadField("axis")};
    if (TakeWord("dot")) {
      const DType accumulator = ReadDType();
      return Dot{ReadField("batch"), ReadField("contracted"), accumulator};
    }
    if (TakeWord("convolution")) {
      return Convolution{ReadDirection(), ReadField("groups"), ToShape(ReadList("strides")),
                         ToShape(ReadList("dilations")), ReadList("padding")};
    }
    if (TakeWord("sort")) return Sort{TakeWord("descending")};
    Fail("a primitive other than a call or attention");
    return {};
  }

  Literal ReadLiteral(const Type& type) {
    std::vector<double> floats;
    std::vector<int64_t> integers;
    std::vector<Dim> sizes;
    ReadEach("{", "}", [&] {
      IsFloat(type.dtype) ? floats.push_back(Read<double>()) : integers.push_back(Read<int64_t>());
      sizes.push_back(Take("?") ? Dim::Varying(0) : 0);
    });
    const Shape shape = ToShape(type.dims);
    if (CheckedByteSize(type.dtype, shape).value_or(-1) != std::ssize(sizes) * SizeOf(type.dtype)) {
      Fail("as many elements as the type has");
      return {};
    }
    if (!AnyVaries(sizes)) sizes.clear();
    return {IsFloat(type.dtype) ? Tensor::OfDoubles(type.dtype, shape, floats)
                                : Tensor::OfInts(type.dtype, shape, integers),
            sizes};
  }

  View ReadView() {
    View view;
    ReadEach("[", "]", [&] {
      const int axis = static_cast<int>(view.offsets.size());
      view.offsets.push_back(0);
      do {
        const bool is_bare = Peek("i");
        const Dim size = is_bare ? 1 : ReadDim();
        if (is_bare || Take("*")) {
          Expect("i");
          view.terms.push_back({Read<int>(), axis, size});
        } else {
          view.offsets.back() = size;
        }
      } while (Take("+"));
    });
    std::ranges::sort(view.terms, {}, [](const View::Term& term) {
      return std::pair(term.result_axis, term.operand_axis);
    });
    return view;
  }

  Convolution::Direction ReadDirection() {
    for (size_t i = 0; i < kDirectionNames.size(); ++i) {
      if (TakeWord(kDirectionNames[i])) return static_cast<Convolution::Direction>(i);
    }
    Fail("a direction");
    return {};
  }

  DType ReadDType() {
    for (const DTypeInfo& info : kEveryDType) {
      if (TakeWord(info.name)) return info.dtype;
    }
    Fail("a dtype");
    return {};
  }

  std::optional<Fn> TakeFn() {
    for (size_t i = 0; i < kFnTable.size(); ++i) {
      if (TakeWord(kFnTable[i].name)) return static_cast<Fn>(i);
    }
    return std::nullopt;
  }

  Fn ReadFn() {
    const std::optional<Fn> fn = TakeFn();
    if (!fn) Fail("a function such as Add");
    return fn.value_or(Fn::kAdd);
  }

  Id ReadId() {
    const std::string name(ReadWord());
    if (names_.contains(name)) return names_[name];
    Fail("an earlier value, not %" + name);
    return 0;
  }

  int ReadField(const std::string& name) {
    Expect(name + "=");
    return Read<int>();
  }

  Dims ReadList(const std::string& name = "") {
    if (!name.empty()) Expect(name + "=");
    Dims dims;
    ReadEach("[", "]", [&] { dims.push_back(ReadDim()); });
    return dims;
  }

  Dim ReadDim() {
    const auto value = Read<int64_t>();
    if (!Take("?")) return value;
    const int64_t factor = !rest_.empty() && absl::ascii_isdigit(rest_[0]) ? Read<int64_t>() : 1;
    if (factor > 0 && value % factor == 0) return Dim::Varying(value, factor);
    Fail("a factor of the size after its \"?\"");
    return value;
  }

  template <typename ReadOne>
  void ReadEach(const char* open, const char* close, ReadOne read) {
    Expect(open);
    if (Take(close)) return;
    do read();
    while (Take(","));
    Expect(close);
  }

  template <typename Number>
  Number Read() {
    SkipSpaces();
    Number number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    rest_.remove_prefix(end - rest_.data());
    if (error != std::errc()) Fail("a number");
    return number;
  }

  std::string_view PeekWord() {
    SkipSpaces();
    const auto is_letter = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
    return {rest_.begin(), std::ranges::find_if_not(rest_, is_letter)};
  }

  std::string_view ReadWord() {
    const std::string_view word = PeekWord();
    rest_.remove_prefix(word.size());
    return word;
  }

  bool TakeWord(std::string_view word) { return PeekWord() == word && Take(word); }

  bool Peek(std::string_view text) {
    SkipSpaces();
    return rest_.starts_with(text);
  }

  bool Take(std::string_view text) {
    if (!Peek(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void Expect(const std::string& text) {
    if (!Take(text)) Fail("\"" + text + "\"");
  }

  bool AtEnd() { return Peek("#") || rest_.empty(); }

  void SkipSpaces() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  void Fail(const std::string& expected) {
    status_.Update(InvalidArgument("expected ", expected, " before \"", std::string(rest_), "\""));
    rest_.remove_prefix(rest_.size());
  }

  std::string_view rest_;
  Names& names_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Function> Parse(std::string_view text) {
  Function function;
  Names names;
  const std::vector<std::string> lines = absl::StrSplit(std::string(text), '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    SUBJIT_RETURN_IF_ERROR(
        Annotate(LineParser(lines[i], names).AddTo(function), absl::StrCat("line ", i + 1)));
  }
  SUBJIT_RETURN_IF_ERROR(Verify(function));
  return function;
}

}  // namespace subjit::ir
