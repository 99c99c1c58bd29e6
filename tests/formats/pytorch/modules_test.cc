// Whole modules, exported programs, and tensors that lie where no state dict looks.
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "ckptest/json.h"
#include "ckptest/matchers.h"
#include "formats/zip/zip_archive.h"
#include "made_files.h"
#include "tensor/data.h"
#include "tensor/extras.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf, ::testing::Contains, ::testing::HasSubstr, ::testing::Not;

Checkpoint OpenModule(const Path& name) { return Checkpoint::Open(DataPath("modules" / name)); }

TEST(WholeModules, GiveTheirStateDictsAndTheirExtras) {
  const nlohmann::json cases = ReadJson(DataPath("modules/expected.json"));
  ASSERT_GE(cases.size(), 20);
  for (const auto& file : cases.items()) {
    SCOPED_TRACE(file.key());
    const Checkpoint checkpoint = OpenModule(file.key());
    nlohmann::json found = nlohmann::json::parse(R"({"state": {}, "extras": {}})");
    for (const std::string& name : checkpoint.names()) {
      const Tensor tensor = checkpoint.at(name);
      const detail::TensorData& data = detail::DataOf(tensor);
      found[detail::IsExtra(data) ? "extras" : "state"][name] =
          data.bytes ? DescribeAsTheGeneratorDoes(tensor) : "unsupported";
    }
    EXPECT_EQ(nlohmann::json::diff(file.value(), found), nlohmann::json::array());
    if (file.key().ends_with("protocol_0.pt")) {
      EXPECT_THAT(Rejection(checkpoint, IsIntact()), HasSubstr("torch.load refuses"));
    } else {
      EXPECT_THAT(checkpoint, IsIntact());
    }
  }
}

TEST(WholeModules, DifferIfOnlyAnExtraDoes) {
  const Checkpoint whole = OpenModule("whole.pt");
  EXPECT_THAT(Rejection(OpenModule("other_gain.pt"), IdenticalTo(whole)), HasSubstr("gain"));
  EXPECT_THAT(Rejection(OpenModule("no_gain.pt"), IdenticalTo(whole)), HasSubstr("gain"));
  EXPECT_THAT(OpenModule("other_gain.pt"), Not(IdenticalTo(OpenModule("program.pt2"))));
}

TEST(WholeModules, MatchTheirStateDictsAndSayWhatTheyLeftOut) {
  const Checkpoint whole = OpenModule("whole.pt");
  const Checkpoint state = OpenModule("state.pt");
  const Lock lock = Lock::Of(state);
  const auto says_so = HasSubstr("not compared, since no state dict has them: gain, mask");
  for (const CheckpointMatcher& matcher :
       {IdenticalTo(state), CheckpointNear(state, {.relerr = 0.1}), MatchesLock(lock),
        MatchesSchema(lock), NearLock(lock, {.relerr = 0.1})}) {
    EXPECT_THAT(Rejection(whole, Not(matcher)), says_so);
    EXPECT_THAT(whole.Except("fc.bias"), Not(matcher));
  }
  EXPECT_THAT(Rejection(state, Not(IdenticalTo(whole))), says_so);
  EXPECT_THAT(OpenModule("other_gain.pt"), Not(MatchesLock(Lock::Of(whole))));
}

TEST(WholeModules, HaveMovedIfTheirStateHas) {
  const Checkpoint whole = OpenModule("whole.pt");
  const Checkpoint trained = whole.With("fc.weight", 2 * whole.at("fc.weight"));
  EXPECT_THAT(trained, Not(ChangedFrom(whole)));
  EXPECT_THAT(trained.With("fc.bias", 2 * whole.at("fc.bias")), ChangedFrom(whole));
  EXPECT_THAT(whole.Select("gain"), Not(ChangedFrom(whole.Select("gain"))));
}

class ExportedPrograms : public MadeFilesTest {
 protected:
  // program.pt2, in which the member whose name ends in `ending` has been changed, or is absent.
  template <class Change>
  static std::string With(std::string_view ending, const Change& change) {
    const Path path = DataPath("modules/program.pt2");
    detail::ZipArchive zip(detail::Region::Whole(detail::File::Open(path)), {});
    std::vector<MadeMember> members;
    for (const detail::ZipMember& member : zip.members()) {
      MadeMember made = {std::string(member.name), zip.Read(member)};
      if (member.name.ends_with(ending)) change(made);
      if (!made.name.empty()) members.push_back(std::move(made));
    }
    return MakeZip(members);
  }

  std::string RefusalWithout(std::string_view ending) const {
    return RefusalOfBytes(With(ending, [](MadeMember& member) { member.name.clear(); }));
  }

  static std::string WithText(std::string_view ending, std::string_view from, std::string_view to) {
    return With(ending,
                [&](MadeMember& member) { member.content = Replaced(member.content, from, to); });
  }
};

TEST_F(ExportedPrograms, HaveTheirExtraFilesAsMetadata) {
  for (const Path file : {"program.pt2", "layout_2_8.pt2", "layout_2_7.pt2"}) {
    EXPECT_EQ(Metadata(OpenModule(file))["note.txt"], "kept") << file;
  }
}

TEST_F(ExportedPrograms, FailTheirCrcWithTheTensorNamed) {
  for (const Path file : {"program.pt2", "layout_2_7.pt2"}) {
    std::string content = ReadFile(DataPath("modules" / file));
    content[detail::DataOf(OpenModule(file).at("fc.bias")).origin.value().offset.value()] ^= 1;
    EXPECT_THAT(Rejection(OpenBytes(content), IsIntact()),
                AllOf(HasSubstr("CRC"), HasSubstr("fc.bias")));
  }
}

TEST_F(ExportedPrograms, AreRefusedWithTheCause) {
  EXPECT_EQ(RefusalWithout("weight_1"),
            "made: the archive lacks \"program/data/weights/weight_1\"");
  EXPECT_THAT(RefusalWithout("constants_config.json"), HasSubstr("lacks"));
  EXPECT_THAT(RefusalWithout("models/model.json"), HasSubstr("no exported program"));
  EXPECT_THAT(RefusalOfBytes(WithText("archive_version", "0", "1")), HasSubstr("unsupported"));
  const auto cut = [](MadeMember& member) { member.content.resize(12); };
  EXPECT_THAT(RefusalOfBytes(With("weight_0", cut)), HasSubstr("past the end of its storage"));
  const std::pair<std::string, std::string> changes[] = {
      {"\"as_int\": 2", "\"as_int\": -2"},
      {"\"as_int\": 2", "\"as_int\": 2.5"},
      {"\"sizes\"", "\"size\""},
      {"\"weight_0\"", "0"},
      {"\"use_pickle\": false", "\"use_pickle\": 0"}};
  for (const auto& [from, to] : changes) {
    EXPECT_THAT(RefusalOfBytes(WithText("weights_config.json", from, to)),
                AllOf(HasSubstr("fc.weight"), HasSubstr("malformed")))
        << to;
  }
  EXPECT_THAT(Refusal(DataPath("modules/program.pt2"), {.max_tensors = 3}),
              HasSubstr("max_tensors"));
}

TEST_F(ExportedPrograms, ListWhatTheyCannotRead) {
  const std::pair<std::string, std::string> files[] = {
      {With("weight_0", [](MadeMember& member) { member.content.clear(); }), "without values"},
      {WithText("weights_config.json", "\"dtype\": 7", "\"dtype\": 99"), "unknown type 99"},
      {WithText("weights_config.json", "\"layout\": 7", "\"layout\": 1"), "not a dense"}};
  for (const auto& [content, cause] : files) {
    const Tensor weight = OpenBytes(content).at("fc.weight");
    EXPECT_THAT([&] { Values(weight); }, ThrowsWith<ArtifactError>("fc.weight", cause));
  }
}

TEST_F(ExportedPrograms, ListDataThatNoProgramClaims) {
  const auto move = [](MadeMember& member) { member.name = "program/data/weights/weight_9"; };
  EXPECT_THAT(OpenBytes(With("note.txt", move)).names(), Contains("unattached.weights/weight_9"));
}

}  // namespace
}  // namespace ckptest::test
