// Folding names that differ only in their numbers.
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kFewestToFold = 4;

// "layers.7.fc1" is the texts {"layers.", ".fc", ""} around the numbers {7, 1}.
struct NumberedName {
  std::vector<std::string_view> texts;
  std::vector<std::int64_t> numbers;
};

NumberedName SplitAtNumbers(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::size_t kMostNumbers = 8;
  NumberedName split;
  std::size_t text_begin = 0;
  for (std::size_t at = name.find_first_of(kDigits);
       at != std::string_view::npos && split.numbers.size() < kMostNumbers;) {
    const std::size_t end = std::min(name.find_first_not_of(kDigits, at), name.size());
    // Leading zeros would not survive the pattern, so they count as text.
    while (name[at] == '0' && at + 1 < end) ++at;
    if (end - at <= 9) {
      std::from_chars(name.data() + at, name.data() + end, split.numbers.emplace_back());
      split.texts.push_back(name.substr(text_begin, at - text_begin));
      text_begin = end;
    }
    at = name.find_first_of(kDigits, end);
  }
  split.texts.push_back(name.substr(text_begin));
  return split;
}

// "7", "{0..31}", "{0,2,5..9}", "{0..998..2}". A long, irregular set is cut short.
std::string NumberSetText(const std::set<std::int64_t>& set) {
  constexpr std::size_t kMostRuns = 12;
  const std::vector<std::int64_t> numbers(set.begin(), set.end());
  if (numbers.size() == 1) return std::to_string(numbers[0]);
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < numbers.size();) {
    const std::int64_t step = first + 1 < numbers.size() ? numbers[first + 1] - numbers[first] : 1;
    std::size_t end = first + 1;
    while (end < numbers.size() && numbers[end] - numbers[end - 1] == step) ++end;
    if (end - first < (step == 1 ? 3 : 8)) end = first + 1;
    runs.push_back(end == first + 1 ? Cat(numbers[first])
                                    : Cat(numbers[first], "..", numbers[end - 1],
                                          step > 1 ? Cat("..", step) : ""));
    first = end;
  }
  if (runs.size() > kMostRuns) {
    runs.erase(runs.begin() + kMostRuns - 1, runs.end() - 1);
    runs[kMostRuns - 2] = "...";
  }
  return Cat('{', Join(runs, ","), '}');
}

void AddWords(std::string_view text, std::vector<PatternWord>& words) {
  while (!text.empty()) {
    const std::size_t size = std::clamp<std::size_t>(text.find('.'), 1, text.size());
    words.push_back({std::string(text.substr(0, size))});
    text.remove_prefix(size);
  }
}

class NameFolder {
 public:
  explicit NameFolder(std::span<const std::string> names) : names_(names) {
    splits_.reserve(names.size());
    for (const std::string& name : names) splits_.push_back(SplitAtNumbers(name));
  }

  std::vector<NameGroup> Fold() {
    std::map<std::vector<std::string_view>, std::vector<std::size_t>> by_texts;
    for (std::size_t i = 0; i < splits_.size(); ++i) by_texts[splits_[i].texts].push_back(i);
    for (auto& [texts, members] : by_texts) FoldAlike(std::move(members));
    std::sort(groups_.begin(), groups_.end(), [](const NameGroup& left, const NameGroup& right) {
      return left.members[0] < right.members[0];
    });
    return std::move(groups_);
  }

 private:
  // The members have the same texts. They fold if they are every combination of their numbers.
  void FoldAlike(std::vector<std::size_t> members) {
    const NumberedName& first = splits_[members[0]];
    if (members.size() < kFewestToFold || first.numbers.empty()) return SpellOut(members);
    std::vector<std::set<std::int64_t>> sets(first.numbers.size());
    for (const std::size_t member : members) {
      for (std::size_t k = 0; k < sets.size(); ++k) sets[k].insert(splits_[member].numbers[k]);
    }
    double combinations = 1;
    std::size_t most_varied = 0;
    std::size_t least_varied = sets.size();
    for (std::size_t k = 0; k < sets.size(); ++k) {
      combinations *= static_cast<double>(sets[k].size());
      most_varied = std::max(most_varied, sets[k].size());
      if (sets[k].size() > 1 &&
          (least_varied == sets.size() || sets[k].size() < sets[least_varied].size())) {
        least_varied = k;
      }
    }
    if (most_varied < kFewestToFold) return SpellOut(members);
    if (combinations > static_cast<double>(members.size())) return SplitOn(least_varied, members);

    NameGroup group = {"", std::move(members)};
    for (std::size_t k = 0; k < first.texts.size(); ++k) {
      if (!first.texts[k].empty()) AddWords(NameText(first.texts[k]), group.words);
      if (k < sets.size()) group.words.push_back({NumberSetText(sets[k]), /*is_number=*/true});
    }
    for (const PatternWord& word : group.words) group.pattern += word.text;
    groups_.push_back(std::move(group));
  }

  void SplitOn(std::size_t position, const std::vector<std::size_t>& members) {
    std::map<std::int64_t, std::vector<std::size_t>> parts;
    for (const std::size_t member : members) {
      parts[splits_[member].numbers[position]].push_back(member);
    }
    for (auto& [number, part] : parts) FoldAlike(std::move(part));
  }

  void SpellOut(const std::vector<std::size_t>& members) {
    for (const std::size_t member : members)
      groups_.push_back({NameText(names_[member]), {member}});
  }

  std::span<const std::string> names_;
  std::vector<NumberedName> splits_;
  std::vector<NameGroup> groups_;
};

}  // namespace

std::vector<NameGroup> FoldNames(std::span<const std::string> names) {
  return NameFolder(names).Fold();
}

std::string NamesText(std::span<const std::string> names, std::size_t max_groups) {
  std::vector<std::string> shown;
  std::int64_t left = std::ssize(names);
  for (NameGroup& group : FoldNames(names)) {
    if (shown.size() == max_groups) break;
    left -= std::ssize(group.members);
    shown.push_back(std::move(group.pattern));
  }
  return Join(shown, ", ") + (left > 0 ? Cat(" and ", Count(left), " more") : "");
}

}  // namespace ckptest::detail
