// SmolLM2's tokenizer: byte-pair encoding of the words that GPT-2's rule splits a text into, with
// each digit a word of its own.

#ifndef SUBJIT_EXAMPLES_GENERATE_TEXT_TOKENIZER_H_
#define SUBJIT_EXAMPLES_GENERATE_TEXT_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <istream>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

class Tokenizer {
 public:
  // Reads the lines that export.py writes, and throws if one is damaged:
  //   token HEX, special HEX     the bytes of the next id
  //   merge LEFT RIGHT RESULT    ids, with the most urgent merge first
  //   class FIRST KIND           the code points from FIRST on are letters, numbers, spaces or
  //   others
  explicit Tokenizer(std::istream& lines);

  // `text` is UTF-8. A byte that has no token is dropped.
  std::vector<int64_t> Encode(std::string_view text) const;

  const std::string& Bytes(int64_t id) const { return bytes_.at(id); }

 private:
  enum class Kind : char { kLetter = 'L', kNumber = 'N', kSpace = 'Z', kOther = 'O' };
  struct Character {
    Kind kind;
    size_t size;
  };
  struct Merge {
    size_t rank;
    int64_t result;
  };

  // These take a text that is not empty, and look at its start.
  Character FirstCharacter(std::string_view text) const;
  size_t WordSize(std::string_view text) const;

  void EncodeWord(std::string_view word, std::vector<int64_t>& ids) const;

  std::vector<std::string> bytes_;
  std::vector<int64_t> special_;
  std::map<char, int64_t> single_bytes_;
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
  std::map<uint32_t, Kind> kinds_;
};

#endif  // SUBJIT_EXAMPLES_GENERATE_TEXT_TOKENIZER_H_
