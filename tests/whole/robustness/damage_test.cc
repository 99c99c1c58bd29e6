// Cuts and flips every sound checkpoint in tests/data, whatever its format.
#include <fstream>
#include <map>
#include <random>
#include <set>

#include "checks/intact/integrity.h"
#include "ckptest/digest.h"
#include "dtypes/type_text.h"
#include "support/exercise.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

namespace fs = std::filesystem;

// One file of a sound checkpoint.
struct Victim {
  Path checkpoint;
  Path file;
  std::string content;
  std::vector<std::size_t> header_bytes;  // The positions that are not known to hold values.
};

Victim MakeVictim(const Path& root, const Checkpoint& checkpoint, const Path& file) {
  Victim victim{root, file, ReadFile(file), {}};
  std::vector<bool> holds_values(victim.content.size());
  for (const detail::CheckpointEntry& entry : detail::DataOf(checkpoint).entries) {
    const detail::TensorData data = detail::DataOf(entry.Resolve());
    const detail::Origin& origin = data.origin.value();
    if (!data.bytes || !origin.offset || origin.file->path() != file) continue;
    std::fill_n(holds_values.begin() + *origin.offset, data.bytes->size(), true);
  }
  for (std::size_t i = 0; i < holds_values.size(); ++i) {
    if (!holds_values[i]) victim.header_bytes.push_back(i);
  }
  return victim;
}

// Whatever opens, each file once, and indexes too.
std::vector<Victim> FindVictims(const Path& folder) {
  std::vector<Victim> victims;
  std::set<Path> taken;
  for (const Path& path : std::set<Path>(fs::recursive_directory_iterator(folder), {})) {
    AllowingRefusal([&] {
      const Checkpoint checkpoint = Checkpoint::Open(path);
      std::vector<Path> files;
      if (path.extension() == ".json") files.push_back(path);
      for (const auto& file : detail::DataOf(checkpoint).artifacts.front()->files) {
        files.push_back(file->path());
      }
      if (fs::is_directory(path) && files.size() == 1) return;
      for (const Path& file : files) {
        if (taken.insert(file).second) victims.push_back(MakeVictim(path, checkpoint, file));
      }
    });
  }
  return victims;
}

// Both ends, where magic numbers and directories are, and a seeded choice of the rest. With
// CKPTEST_EXHAUSTIVE set, every number below `count`. Descending.
std::set<std::size_t, std::greater<>> PositionsToTry(std::size_t count) {
  const std::size_t at_each_end = std::getenv("CKPTEST_EXHAUSTIVE") ? count : 12;
  std::set<std::size_t, std::greater<>> positions;
  for (std::size_t i = 0; i < std::min(count, at_each_end); ++i)
    positions.insert({i, count - 1 - i});
  std::mt19937_64 random(count);
  for (int i = 0; i < 30 && count > 0; ++i) positions.insert(random() % count);
  return positions;
}

void OverwriteByte(const Path& file, std::size_t position, char byte) {
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(position).put(byte);
}

class Damage : public ::testing::Test {
 protected:
  TempDir dir_;
  std::vector<Victim> victims_ = FindVictims(CopyOfData(".", dir_.path()));
};

TEST_F(Damage, EveryFormatIsTried) {
  std::set<std::string> formats;
  for (const Victim& victim : victims_) {
    formats.emplace(
        detail::DataOf(Checkpoint::Open(victim.checkpoint)).artifacts.front()->format.name);
  }
  EXPECT_THAT(formats,
              ::testing::IsSupersetOf({"safetensors", "GGUF", "torch.save", "legacy torch.save",
                                       "TorchScript", "DCP", "npy", "npz", "ONNX"}));
}

TEST_F(Damage, AnyTruncationIsRefusedUnlessItCutsOnlyPadding) {
  for (const Victim& victim : victims_) {
    SCOPED_TRACE(victim.file);
    // Its files end in empty images, whose loss costs no tensor and is for IsIntact to find.
    if (victim.checkpoint.filename() == "idle") continue;
    const Checkpoint sound =
        Checkpoint::Open(DataPath(victim.checkpoint.lexically_relative(dir_.path())));
    const bool is_padded = victim.content.starts_with("GGUF");
    const bool is_index = victim.file.extension() == ".json";
    for (const std::size_t length : PositionsToTry(victim.content.size())) {
      fs::resize_file(victim.file, length);
      AllowingRefusal([&] {
        const Checkpoint cut = Checkpoint::Open(victim.checkpoint);
        // Nothing tells that the optional fields after an ONNX model's first opset are gone.
        if (victim.file.extension() == ".onnx") {
          ASSERT_THAT("\x42\x72\xA2\xCA", ::testing::HasSubstr(victim.content.substr(length, 1)));
          ASSERT_TRUE(cut.names() == sound.names() || victim.file.stem() == "everything");
          return;
        }
        ASSERT_TRUE(is_padded || is_index) << "it opened when cut to " << length << " bytes";
        EXPECT_EQ(victim.content.find_first_not_of(is_index ? '\n' : '\0', length),
                  std::string::npos)
            << length;
        EXPECT_EQ(Sha256(cut), Sha256(sound)) << length;
      });
    }
    dir_.Write(victim.file, victim.content);
  }
}

TEST_F(Damage, AFlippedHeaderByteIsRefusedOrReads) {
  std::mt19937 random(1);
  for (const Victim& victim : victims_) {
    for (const std::size_t index : PositionsToTry(victim.header_bytes.size())) {
      const std::size_t position = victim.header_bytes[index];
      const unsigned mask = random() % 4 == 0 ? 0xFF : 1 << random() % 8;
      OverwriteByte(victim.file, position, static_cast<char>(victim.content[position] ^ mask));
      EXPECT_NO_THROW(OpenAndExercise(victim.checkpoint))
          << victim.file << ", byte " << position << ", mask " << mask;
      OverwriteByte(victim.file, position, victim.content[position]);
    }
  }
}

std::map<std::string, std::string> Fingerprints(const Checkpoint& checkpoint) {
  std::map<std::string, std::string> fingerprints;
  for (const std::string& name : checkpoint.names()) {
    const Tensor tensor = checkpoint.at(name);
    fingerprints[name] = detail::TypeText(tensor.dtype(), tensor.shape());
    if (detail::DataOf(tensor).bytes) fingerprints[name] += Sha256(tensor);
  }
  return fingerprints;
}

TEST_F(Damage, NoFlipInAZipWithCrcsChangesATensorAndPassesAsIntact) {
  for (const Victim& victim : victims_) {
    if (!victim.content.starts_with("PK") || victim.file != victim.checkpoint) continue;
    const Checkpoint sound = Checkpoint::Open(victim.checkpoint);
    if (sound.names().empty() || detail::IntegrityChecker(sound).Finish().front().checksums == 0)
      continue;
    const auto expected = Fingerprints(sound);
    for (const std::size_t position : PositionsToTry(victim.content.size())) {
      OverwriteByte(victim.file, position, static_cast<char>(victim.content[position] ^ 1));
      AllowingRefusal([&] {
        const Checkpoint flipped = Checkpoint::Open(victim.checkpoint);
        if (flipped.names().empty() || !detail::Judge(detail::IntactCheck(), flipped).holds) return;
        EXPECT_TRUE(Fingerprints(flipped) == expected) << victim.file << ", byte " << position;
      });
      OverwriteByte(victim.file, position, victim.content[position]);
    }
  }
}

}  // namespace
}  // namespace ckptest::test
