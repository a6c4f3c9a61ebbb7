#include "tokenizer.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <stdexcept>

namespace {

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

}  // namespace

Tokenizer::Tokenizer(std::istream& lines) {
  for (std::string key; lines >> key;) {
    if (key == "merge") {
      std::pair<int64_t, int64_t> pair;
      Merge merge = {merges_.size(), 0};
      lines >> pair.first >> pair.second >> merge.result;
      merges_.emplace(pair, merge);
    } else if (key == "class") {
      uint32_t first = 0;
      char kind = 0;
      lines >> first >> kind;
      kinds_[first] = static_cast<Kind>(kind);
    } else if (std::string hex; lines >> hex) {
      const int64_t id = std::ssize(bytes_);
      const std::string& bytes = bytes_.emplace_back(FromHex(hex));
      if (bytes.size() == 1) single_bytes_[bytes[0]] = id;
      if (key == "special") special_.push_back(id);
    }
  }
  if (!lines.eof() || !kinds_.contains(0)) throw std::runtime_error("the tokenizer is damaged");
}

Tokenizer::Character Tokenizer::FirstCharacter(std::string_view text) const {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t ones = std::countl_one(lead);
  const size_t size = std::clamp<size_t>(ones, 1, text.size());
  uint32_t code = lead & (0x7FU >> ones);
  for (size_t i = 1; i < size; ++i) code = code << 6 | (text[i] & 0x3F);
  return {std::prev(kinds_.upper_bound(code))->second, size};
}

size_t Tokenizer::WordSize(std::string_view text) const {
  for (const std::string_view suffix : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(suffix)) return suffix.size();
  }
  // A word is a run of one kind, which may have a space before it.
  size_t end = 0;
  if (text.size() > 1 && text[0] == ' ' && FirstCharacter(text.substr(1)).kind != Kind::kNumber) {
    end = FirstCharacter(text.substr(1)).kind == Kind::kSpace ? 0 : 1;
  }
  const Character first = FirstCharacter(text.substr(end));
  if (first.kind == Kind::kNumber) return first.size;
  for (size_t last = 0; end < text.size();) {
    const Character next = FirstCharacter(text.substr(end));
    if (next.kind != first.kind) {
      const bool leaves_last = first.kind == Kind::kSpace && next.kind != Kind::kNumber && last > 0;
      return leaves_last ? last : end;
    }
    last = std::exchange(end, end + next.size);
  }
  return end;
}

void Tokenizer::EncodeWord(std::string_view word, std::vector<int64_t>& ids) const {
  std::vector<int64_t> parts;
  for (const char byte : word) {
    if (single_bytes_.contains(byte)) parts.push_back(single_bytes_.at(byte));
  }
  while (true) {
    const Merge* best = nullptr;
    size_t at = 0;
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      const auto found = merges_.find({parts[i], parts[i + 1]});
      if (found == merges_.end() || (best != nullptr && best->rank <= found->second.rank)) continue;
      best = &found->second;
      at = i;
    }
    if (best == nullptr) break;
    *std::prev(parts.erase(parts.begin() + at + 1)) = best->result;
  }
  ids.insert(ids.end(), parts.begin(), parts.end());
}

std::vector<int64_t> Tokenizer::Encode(std::string_view text) const {
  std::vector<int64_t> ids;
  while (!text.empty()) {
    const auto position = [&](int64_t id) { return text.find(Bytes(id)); };
    const auto special = std::ranges::min_element(special_, {}, position);
    std::string_view plain = special == special_.end() ? text : text.substr(0, position(*special));
    text.remove_prefix(plain.size());
    while (!plain.empty()) {
      const size_t size = WordSize(plain);
      EncodeWord(plain.substr(0, size), ids);
      plain.remove_prefix(size);
    }
    if (text.empty()) break;
    ids.push_back(*special);
    text.remove_prefix(Bytes(*special).size());
  }
  return ids;
}
