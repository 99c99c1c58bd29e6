#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <system_error>
#include <utility>

#include "cli/terminal.h"
#include "cli/wording.h"
#include "io/file.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

using ProgressClock = std::chrono::steady_clock;

constexpr auto kQuietTime = std::chrono::seconds(1);
constexpr auto kRedrawTime = std::chrono::milliseconds(100);
constexpr std::size_t kLongestBar = 30;

const ProgressClock::time_point command_start = ProgressClock::now();

// A line that wraps cannot be redrawn, so the last column stays free.
std::size_t UsableColumns() {
  winsize size = {};
  const bool is_known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
  return (is_known ? size.ws_col : 80) - 1;
}

std::string RateText(double bytes_per_second) {
  const bool is_fast = bytes_per_second >= 1e9;
  return Decimal(bytes_per_second / (is_fast ? 1e9 : 1e6), std::chars_format::fixed,
                 is_fast ? 2 : 1) +
         (is_fast ? " GB/s" : " MB/s");
}

std::string TimeLeftText(double seconds) {
  if (!(seconds < 1e6)) return "";
  const auto whole = static_cast<std::int64_t>(std::ceil(seconds));
  if (whole < 60) return Cat("  ", whole, " s left");
  if (whole < 3600) return Cat("  ", whole / 60, " min ", whole % 60, " s left");
  return Cat("  ", whole / 3600, " h ", whole / 60 % 60, " min left");
}

}  // namespace

Progress::Progress(std::string stage, std::int64_t expected_bytes)
    : stage_(std::move(stage)), expected_bytes_(expected_bytes), bytes_before_(FileBytesRead()) {
  if (isatty(STDERR_FILENO) != 1) return;
  try {
    painter_ = std::thread([this] { DrawUntilDone(); });
  } catch (const std::system_error&) {
    // The system has no thread to spare, and the work needs no bar.
  }
}

Progress::~Progress() {
  if (!painter_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    done_ = true;
  }
  finished_.notify_one();
  painter_.join();
}

void Progress::DrawUntilDone() {
  std::unique_lock lock(mutex_);
  std::size_t drawn = 0;
  while (!finished_.wait_for(lock, kRedrawTime, [this] { return done_; })) {
    if (ProgressClock::now() - command_start < kQuietTime) continue;
    const std::size_t width = UsableColumns();
    std::string line = Status(width);
    // Spaces wipe the rest of the last line on any terminal, with no escape sequence.
    drawn = std::min(std::max(drawn, line.size()), width);
    line.resize(drawn, ' ');
    WriteAll(STDERR_FILENO, '\r' + line);
  }
  if (drawn > 0) WriteAll(STDERR_FILENO, Cat('\r', std::string(drawn, ' '), '\r'));
}

std::string Progress::Status(std::size_t width) const {
  const std::int64_t bytes = FileBytesRead() - bytes_before_;
  const double seconds = std::chrono::duration<double>(ProgressClock::now() - start_).count();
  const double rate = static_cast<double>(bytes) / seconds;
  const std::string figures = Cat(ByteSize(bytes), "  ", RateText(rate));
  if (bytes >= expected_bytes_) return Cat(stage_, "  ", figures);

  constexpr std::size_t kRoomForFigures = 50;
  const double share = static_cast<double>(bytes) / static_cast<double>(expected_bytes_);
  const std::size_t room = width - std::min(width, stage_.size() + kRoomForFigures);
  std::string bar(std::min(room, kLongestBar), '-');
  std::fill_n(bar.begin(), static_cast<std::size_t>(share * static_cast<double>(bar.size())), '#');
  return Cat(stage_, bar.empty() ? " " : Cat(" [", bar, "] "), static_cast<int>(100 * share), "%  ",
             figures, TimeLeftText(static_cast<double>(expected_bytes_ - bytes) / rate));
}

}  // namespace ckptest::detail::cli
