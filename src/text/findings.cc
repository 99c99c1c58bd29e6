#include "text/findings.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "text/name_fixes.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kLongestChoice = 60;  // Of the words in "{q_proj,k_proj,v_proj}".

// The place of the one word that two folded patterns differ in, if it is made of letters. Words
// stay whole, so that a search of the message for "k_proj" finds it.
std::optional<std::size_t> OnlyOtherWord(const NameGroup& left, const NameGroup& right) {
  if (left.words.size() != right.words.size()) return std::nullopt;
  const auto is_letters = [](const PatternWord& word) {
    return !word.is_number && word.text.find_first_of(".{},0123456789") == std::string::npos;
  };
  std::optional<std::size_t> place;
  for (std::size_t i = 0; i < left.words.size(); ++i) {
    if (left.words[i] == right.words[i]) continue;
    if (place || !is_letters(left.words[i]) || !is_letters(right.words[i])) return std::nullopt;
    place = i;
  }
  return place;
}

// The findings as groups, worst first, each with its members worst first.
class RankedGroups {
 public:
  explicit RankedGroups(std::span<const Finding> findings) : findings_(findings) {
    std::vector<std::string> names;
    names.reserve(findings.size());
    for (const Finding& finding : findings) names.push_back(finding.name);
    groups_ = FoldNames(names);
    for (NameGroup& group : groups_) SortMembers(group);
    std::stable_sort(groups_.begin(), groups_.end(), [&](const auto& left, const auto& right) {
      return Severity(left) > Severity(right);
    });
  }

  bool empty() const { return next_ == groups_.size(); }

  // Runs that fail alike, such as every q_proj and every k_proj, come as one.
  NameGroup Pop() {
    NameGroup group = std::move(groups_[next_++]);
    std::optional<std::size_t> varied;
    std::string others;
    for (; !empty() && others.size() < kLongestChoice && FailAlike(group, groups_[next_]);
         ++next_) {
      const NameGroup& other = groups_[next_];
      const std::optional<std::size_t> place = OnlyOtherWord(group, other);
      if (!place || (varied && place != varied)) break;
      varied = place;
      others += ',' + other.words[*place].text;
      group.members.insert(group.members.end(), other.members.begin(), other.members.end());
    }
    if (varied) {
      group.words[*varied].text = Cat('{', group.words[*varied].text, others, '}');
      group.pattern.clear();
      for (const PatternWord& word : group.words) group.pattern += word.text;
    }
    SortMembers(group);
    return group;
  }

  // The names that have not been popped, worst first.
  std::vector<std::string> Rest() const {
    std::vector<std::string> names;
    for (std::size_t i = next_; i < groups_.size(); ++i) {
      for (const std::size_t member : groups_[i].members) names.push_back(findings_[member].name);
    }
    return names;
  }

 private:
  double Severity(const NameGroup& group) const { return findings_[group.members[0]].severity; }

  bool FailAlike(const NameGroup& worse, const NameGroup& other) const {
    return worse.members.size() > 1 && other.members.size() > 1 &&
           Severity(other) >= 0.8 * Severity(worse);
  }

  void SortMembers(NameGroup& group) const {
    std::stable_sort(group.members.begin(), group.members.end(), [&](std::size_t a, std::size_t b) {
      return findings_[a].severity > findings_[b].severity;
    });
  }

  std::span<const Finding> findings_;
  std::vector<NameGroup> groups_;
  std::size_t next_ = 0;
};

std::vector<std::string> GroupLines(const NameGroup& group, std::span<const Finding> findings,
                                    const ListStyle& style) {
  const Finding& worst = findings[group.members[0]];
  std::vector<std::string> lines;
  if (group.members.size() == 1) {
    lines.push_back(Line(Cat(group.pattern, "  ", worst.text)));
  } else {
    const std::string summary = style.summarise ? style.summarise(group.members) : "";
    const bool is_ranked = worst.severity > findings[group.members.back()].severity;
    lines.push_back(Line(Cat(group.pattern, "  ", Count(std::ssize(group.members), "tensor"),
                             summary.empty() ? "" : ", ", summary)));
    lines.push_back(
        Line(Cat(is_ranked ? "worst: " : "first: ", NameText(worst.name), ' ', worst.text), 2));
  }
  if (style.elaborate) {
    for (const std::string& more : style.elaborate(group.members[0]))
      lines.push_back(Line(more, 2));
  }
  return lines;
}

void ErasePaired(std::vector<std::string>& names, const std::vector<std::string>& paired) {
  std::erase_if(names,
                [&](const std::string& name) { return std::ranges::binary_search(paired, name); });
}

}  // namespace

std::string Line(std::string_view text, int depth) {
  return Cat('\n', std::string(2 + 2 * depth, ' '), text);
}

std::string FailureHeadline(std::size_t failing, std::size_t total) {
  return Cat(Count(static_cast<std::int64_t>(failing)), " of ",
             Count(static_cast<std::int64_t>(total), "tensor"), failing == 1 ? " fails" : " fail");
}

std::string ListFindings(std::span<const Finding> findings, const ListStyle& style) {
  RankedGroups groups(findings);
  std::string text;
  // Room is kept for the last group's own lines, and for the count of the rest.
  for (int lines = 0; !groups.empty() && (lines == 0 || lines + 3 <= style.max_lines);) {
    for (const std::string& line : GroupLines(groups.Pop(), findings, style)) {
      text += line;
      ++lines;
    }
  }
  if (groups.empty()) return text;
  const std::vector<std::string> rest = groups.Rest();
  return text + Line(Cat("and ", Count(std::ssize(rest), "more tensor"), ": ", NamesText(rest, 2)));
}

std::string ListNames(std::string_view label, std::span<const std::string> names, int depth) {
  constexpr std::size_t kLineWidth = 100;
  constexpr std::size_t kMostLines = 3;
  if (names.empty()) return "";
  std::int64_t left = std::ssize(names);
  std::vector<std::string> lines = {left < 4 ? Cat(label, ": ")
                                             : Cat(label, " (", Count(left), "): ")};
  for (const NameGroup& group : FoldNames(names)) {
    if (left < std::ssize(names)) {
      const bool fits = lines.back().size() + group.pattern.size() <= kLineWidth;
      if (!fits && lines.size() == kMostLines) break;
      lines.back() += fits ? ", " : ",";
      if (!fits) lines.emplace_back();
    }
    lines.back() += group.pattern;
    left -= std::ssize(group.members);
  }
  if (left > 0) lines.back() += Cat(" and ", Count(left), " more");
  std::string text;
  for (const std::string& line : lines) text += Line(line, text.empty() ? depth : depth + 1);
  return text;
}

std::string ListMissingAndUnexpected(PairedNames names, Voice voice, int depth) {
  auto& [unexpected, missing, shared] = names;
  std::string advice;
  if (const std::optional<NameFix> fix = FindNameFix(unexpected, missing, shared)) {
    advice = Line(NameFixText(*fix, voice), depth);
    if (fix->missing.size() > 1) {
      ErasePaired(unexpected, fix->unexpected);
      ErasePaired(missing, fix->missing);
    }
  }
  return advice + ListNames("missing", missing, depth) + ListNames("unexpected", unexpected, depth);
}

}  // namespace ckptest::detail
