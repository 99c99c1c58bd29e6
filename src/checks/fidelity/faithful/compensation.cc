#include "checks/fidelity/faithful/compensation.h"

#include <algorithm>
#include <vector>

#include "checks/fidelity/rounding/calibration.h"
#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

// These three are shares of the bound for rounding to nearest, which itself gives 0.6 to 0.75.
constexpr double kLeastTypicalOfFloats = 0.8;
constexpr double kMostTypical = 1.25;
constexpr double kWidestBound = 1.8;

constexpr double kWorstOverTypical = 1.7;
constexpr double kLeastOvershoot = 1.6;  // Rounding to nearest cannot pass 1.4.

double MedianOf(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace

void AllowForCompensation(FaithfulReport& report) {
  std::vector<ReportedTensor*> noisy;
  std::vector<double> excesses;
  std::vector<double> overshoots;
  for (ReportedTensor& tensor : report.tensors) {
    if (tensor.size == 0 || FindDType(tensor.encoding)) continue;
    if (tensor.assessment.is_only_noisy) noisy.push_back(&tensor);
    excesses.push_back(tensor.assessment.deviation.excess());
    overshoots.push_back(tensor.assessment.overshoot);
  }
  if (noisy.empty()) return;
  const double typical = MedianOf(excesses);
  const std::string& encoding = noisy[0]->encoding;
  const bool is_integer =
      encoding.starts_with("int") || encoding.starts_with("gptq") || encoding.starts_with("awq");
  const bool shows =
      is_integer ? MedianOf(overshoots) > kLeastOvershoot : typical > kLeastTypicalOfFloats;
  if (!shows || typical > kMostTypical) return;
  // Noise in every weight looks just the same, so the files must say that it was GPTQ.
  const auto stated = StatedCalibration(report.CounterpartOf(*noisy[0]).subject);
  if (!stated || !stated->moves_weights) {
    report.may_be_compensated = !stated && encoding.starts_with("int");
    return;
  }

  const double widening = std::clamp(kWorstOverTypical * typical, 1.0, kWidestBound);
  report.is_compensated = true;
  for (ReportedTensor& tensor : report.tensors) {
    if (!FindDType(tensor.encoding)) tensor.assessment.deviation.bound *= widening;
  }
  for (ReportedTensor* tensor : noisy) {
    const Leeway leeway = {report.slack * widening, tensor->assessment.rescaled, true};
    tensor->assessment = Assess(report.CounterpartOf(*tensor), leeway, report.sample);
  }
}

}  // namespace ckptest::detail
