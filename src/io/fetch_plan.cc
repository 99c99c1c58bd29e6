#include "io/fetch_plan.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ckptest::detail {
namespace {

// A gap of this size is fetched too, since a request of its own would cost more.
constexpr std::int64_t kLongestFetchedGap = 32 << 10;
// Short waves keep memory turning over. One grows beyond this only for bytes that it has already.
constexpr std::int64_t kUsualWave = 16 << 20;

std::int64_t LengthOfWanted(const WantedRange& range) { return range.end - range.begin; }

std::int64_t BytesInForecast(const Forecast& forecast) {
  std::int64_t bytes = 0;
  for (const WantedRange& range : forecast) bytes += LengthOfWanted(range);
  return bytes;
}

bool StartsEarlier(const WantedRange& left, const WantedRange& right) {
  return left.file != right.file ? std::less()(left.file, right.file) : left.begin < right.begin;
}

bool EndsBefore(const WantedRange& left, const WantedRange& right) {
  return left.file != right.file ? std::less()(left.file, right.file) : left.end <= right.begin;
}

// Both are sorted, and so is the result.
Forecast JoinForecasts(const Forecast& left, const Forecast& right) {
  Forecast all;
  std::ranges::merge(left, right, std::back_inserter(all), StartsEarlier);
  Forecast joined;
  for (const WantedRange& range : all) {
    if (joined.empty() || joined.back().file != range.file ||
        range.begin - joined.back().end > kLongestFetchedGap) {
      joined.push_back(range);
    }
    joined.back().end = std::max(joined.back().end, range.end);
  }
  return joined;
}

Forecast ForecastThatFits(std::size_t step, const ForetellStep& foretell) {
  Forecast forecast;
  foretell(step, forecast);
  std::ranges::sort(forecast, StartsEarlier);
  forecast = JoinForecasts(forecast, {});
  while (BytesInForecast(forecast) > FetchPlan::kLargestWave) {
    forecast.erase(std::ranges::max_element(forecast, {}, LengthOfWanted));
  }
  return forecast;
}

Forecast CutIntoRequests(const Forecast& joined) {
  Forecast requests;
  for (const WantedRange& range : joined) {
    const std::int64_t count = (LengthOfWanted(range) - 1) / FetchPlan::kLongestRequest + 1;
    const auto cut = [&](std::int64_t i) {
      return range.begin + LengthOfWanted(range) * i / count;
    };
    for (std::int64_t i = 0; i < count; ++i) requests.push_back({range.file, cut(i), cut(i + 1)});
  }
  return requests;
}

}  // namespace

FetchPlan::FetchPlan(std::size_t step_count, const ForetellStep& foretell) {
  Forecast wave;
  std::vector<Forecast> steps;
  for (std::size_t step = 0; step < step_count; ++step) {
    Forecast own = ForecastThatFits(step, foretell);
    Forecast both = JoinForecasts(wave, own);
    const std::int64_t bytes = BytesInForecast(both);
    const bool is_mostly_there = 2 * (bytes - BytesInForecast(wave)) <= BytesInForecast(own);
    if (bytes > (is_mostly_there ? kLargestWave : kUsualWave)) {
      AddWave(wave, std::exchange(steps, {}));
      both = own;
    }
    wave = std::move(both);
    steps.push_back(std::move(own));
  }
  AddWave(wave, steps);
}

void FetchPlan::AddWave(const Forecast& joined, const std::vector<Forecast>& steps) {
  constexpr auto kUnused = static_cast<std::size_t>(-1);
  const Forecast cut = CutIntoRequests(joined);
  std::vector<std::size_t> places(cut.size(), kUnused);
  for (const Forecast& forecast : steps) {
    Step& step = steps_.emplace_back(Step{waves_.size(), {}});
    for (const WantedRange& range : forecast) {
      auto each = std::ranges::lower_bound(cut, range, EndsBefore);
      for (; each != cut.end() && !EndsBefore(range, *each); ++each) {
        std::size_t& place = places[each - cut.begin()];
        if (place == kUnused) {
          place = requests_.size();
          requests_.push_back(*each);
        }
        step.requests.push_back(place);
      }
    }
  }
  std::erase(places, kUnused);
  waves_.push_back(std::move(places));
}

std::optional<std::size_t> FetchPlan::Find(std::size_t step, const DistantFile& file,
                                           std::int64_t offset) const {
  const std::vector<std::size_t>& wave = waves_[steps_[step].wave];
  const WantedRange byte = {&file, offset, offset + 1};
  const auto found = std::ranges::partition_point(
      wave, [&](std::size_t place) { return EndsBefore(requests_[place], byte); });
  if (found == wave.end() || EndsBefore(byte, requests_[*found])) return std::nullopt;
  return *found;
}

}  // namespace ckptest::detail
