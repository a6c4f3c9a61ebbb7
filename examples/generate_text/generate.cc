// Answers a prompt with the model that export.py wrote, taking the likeliest token at each step.
//
//   generate_text FOLDER "Why is the sky blue?" [COUNT] [--ids]
//
// COUNT is the most tokens. --ids prints the prompt's ids and then the new ones, in place of text.
// SUBJIT_DEVICE=cuda runs it on a GPU.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <string_view>
#include <subjit/subjit.hpp>
#include <vector>

#include "tokenizer.h"

namespace {

// Every input but the first is a past, which the output at its position replaces. All start empty.
subjit::State EmptyState(const subjit::Session& session) {
  const subjit::GraphView graph = session.graph();
  std::vector<subjit_state_pair> pairs;
  for (int32_t i = 1; i < std::ssize(graph.inputs()); ++i) pairs.push_back({i, i});
  subjit::State state(session, pairs);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const subjit::Value past = graph.value(graph.inputs()[pairs[i].input]);
    std::vector<int64_t> shape;
    for (const subjit::Dim& dim : past.shape.value()) {
      shape.push_back(dim.size == SUBJIT_DYNAMIC ? 0 : dim.size);
    }
    state.Set(i, subjit::Tensor::Allocate(past.dtype, shape));
  }
  return state;
}

// The state keeps the keys and values of `tokens`, so the next call takes only the new token.
int64_t NextToken(subjit::State& state, const std::vector<int64_t>& tokens) {
  const std::vector<subjit::Tensor> outputs =
      state.Run({subjit::View(tokens.data(), {1, std::ssize(tokens)})});
  const std::span<float> logits = outputs[0].elements<float>();
  return std::ranges::max_element(logits) - logits.begin();
}

std::ifstream Open(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path + ", which export.py writes");
  return file;
}

std::string Chat(const std::string& folder, const std::string& prompt) {
  constexpr std::string_view kPlace = "{prompt}";
  std::ifstream file = Open(folder + "/chat.txt");
  std::string chat(std::istreambuf_iterator<char>(file), {});
  return chat.replace(chat.find(kPlace), kPlace.size(), prompt);
}

bool ParseCount(const std::string& text, uint64_t& count) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  return error == std::errc() && *end == '\0';
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool prints_ids = std::erase(arguments, "--ids") > 0;
  uint64_t count = 256;
  if (arguments.size() != 2 && (arguments.size() != 3 || !ParseCount(arguments[2], count))) {
    std::cerr << "usage: generate_text FOLDER PROMPT [COUNT] [--ids]\n";
    return 2;
  }
  const std::string& folder = arguments[0];
  const std::string chat = Chat(folder, arguments[1]);
  std::ifstream lines = Open(folder + "/tokenizer.txt");
  const Tokenizer tokenizer(lines);
  std::vector<int64_t> tokens = tokenizer.Encode(chat);
  if (prints_ids) {
    std::ranges::copy(tokens, std::ostream_iterator<int64_t>(std::cout, " "));
    std::cout << '\n';
  }

  const subjit::Session session(subjit::Graph::Load(folder + "/model.onnx"));
  subjit::State state = EmptyState(session);
  for (uint64_t i = 0; i < count; ++i) {
    tokens = {NextToken(state, tokens)};
    const std::string& text = tokenizer.Bytes(tokens[0]);
    if (text == "<|im_end|>") break;
    std::cout << (prints_ids ? std::to_string(tokens[0]) + ' ' : text) << std::flush;
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
