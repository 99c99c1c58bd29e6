#include "support/testing.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <random>
#include <utility>

#include "tensor/data.h"

namespace ckptest::test {
namespace {

void SetEnv(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

// RapidCheck takes its seed from the environment. A fixed one makes every run the same run.
[[maybe_unused]] const int kSeeded = setenv("RC_PARAMS", "seed=1", 0);

}  // namespace

Path DataPath(const Path& relative) { return Path(CKPTEST_TEST_DATA) / relative; }

TempDir::TempDir() {
  std::string pattern = ::testing::TempDir() + "ckptest-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TempDir::Write(const Path& relative, std::string_view content) const {
  Path file = path_ / relative;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string ReadFile(const Path& path) {
  std::ifstream in(path, std::ios::binary);
  if (!in) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(in), {}};
}

ScopedEnv::ScopedEnv(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* previous = std::getenv(name_.c_str())) previous_ = previous;
  SetEnv(name_, value);
}

ScopedEnv::~ScopedEnv() { SetEnv(name_, previous_); }

std::vector<double> Values(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  tensor.Read(0, values);
  return values;
}

Tensor Gaussian(Shape shape, std::uint64_t seed, DType dtype, double sigma) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal(0, sigma);
  std::vector<double> values(count);
  for (double& value : values) value = normal(random);

  const Tensor rounded = Tensor(shape, std::move(values)).Cast(dtype);
  const detail::Bytes& source = detail::BytesOf(rounded);
  const std::string bytes = detail::ReadString(*source, 0, source->size());
  return Tensor::FromBytes(dtype, std::move(shape), std::as_bytes(std::span(bytes)));
}

void ForEachSimdTarget(const std::function<void()>& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace ckptest::test
