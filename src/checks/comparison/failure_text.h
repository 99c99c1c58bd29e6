// The explanation of a comparison that fails. It reads the worst tensors again, to find a cause.
#pragma once

#include <string>

#include "checks/comparison/rule.h"
#include "diagnosis/diagnose.h"
#include "text/voice.h"

namespace ckptest::detail {

// A tensor that both sides have, as diagnosis takes it.
Suspect SuspectOf(const JudgedComparison& judged, const ComparedTensor& tensor);

// The Lines that follow the headline.
std::string ListComparisonFailures(const JudgedComparison& judged, Voice voice);

// What is wrong with the only tensor of `judged`, on one line and perhaps more Lines.
std::string LoneFailureText(const JudgedComparison& judged);

}  // namespace ckptest::detail
