#include "compiler/program/arena.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace subjit {

int Arena::Allocate(Dim bytes) {
  const int id = static_cast<int>(buffers_.size());
  Buffer& buffer = buffers_.emplace_back(Buffer{bytes, FindGap(bytes.example())});
  const auto place = living_.emplace(buffer.offset, id).first;
  if (place != living_.begin()) buffer.below.push_back(std::prev(place)->second);
  if (std::next(place) != living_.end()) buffers_[std::next(place)->second].below.push_back(id);
  return id;
}

Arena::Layout Arena::Finish() const {
  std::vector<int> order(buffers_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int id) { return buffers_[id].offset; });
  Layout layout = {std::vector<Dim>(buffers_.size())};
  const auto top_of = [&](const std::vector<int>& ids) {
    Dims ends;
    for (const int id : ids) {
      const Dim end = layout.offsets[id] + buffers_[id].bytes;
      if (std::ranges::none_of(ends, [&](Dim other) { return other.fields() == end.fields(); }))
        ends.push_back(end);
    }
    // From the highest down, since most of the others are then seen to be lower at all sizes.
    std::ranges::stable_sort(ends, std::greater(), &Dim::example);
    return ends.empty() ? 0 : std::accumulate(ends.begin() + 1, ends.end(), ends[0], Max);
  };
  for (const int id : order) layout.offsets[id] = top_of(buffers_[id].below);
  std::vector<bool> is_covered(buffers_.size());
  for (const Buffer& buffer : buffers_) {
    for (const int id : buffer.below) is_covered[id] = true;
  }
  std::erase_if(order, [&](int id) -> bool { return is_covered[id]; });
  layout.bytes = top_of(order);
  return layout;
}

int64_t Arena::FindGap(int64_t bytes) {
  if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
    const auto [room, offset] = *fit;
    RemoveGap(offset);
    if (room > bytes) AddGap(offset + bytes, room - bytes);
    return offset;
  }
  int64_t offset = size_;
  if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    RemoveGap(offset);
  }
  size_ = offset + bytes;
  return offset;
}

void Arena::Free(int buffer) {
  int64_t offset = buffers_[buffer].offset;
  int64_t bytes = buffers_[buffer].bytes.example();
  living_.erase(offset);
  if (const auto after = gaps_.find(offset + bytes); after != gaps_.end()) {
    bytes += after->second;
    RemoveGap(after->first);
  }
  if (const auto after = gaps_.lower_bound(offset); after != gaps_.begin()) {
    const auto [start, length] = *std::prev(after);
    if (start + length == offset) {
      RemoveGap(start);
      offset = start;
      bytes += length;
    }
  }
  AddGap(offset, bytes);
}

void Arena::AddGap(int64_t offset, int64_t bytes) {
  gaps_.emplace(offset, bytes);
  by_size_.emplace(bytes, offset);
}

void Arena::RemoveGap(int64_t offset) { by_size_.erase({gaps_.extract(offset).mapped(), offset}); }

}  // namespace subjit
