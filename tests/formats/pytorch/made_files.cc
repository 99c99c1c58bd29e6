#include "made_files.h"

#include "dtypes/type_text.h"
#include "io/sha256.h"
#include "tensor/data.h"

namespace ckptest::test {

std::string LittleEndian(std::uint64_t value, int bytes) {
  std::string out;
  for (int i = 0; i < bytes; ++i) out += static_cast<char>(value >> 8 * i);
  return out;
}

std::string Repeated(std::string_view text, std::size_t times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

std::string Replaced(std::string text, std::string_view old_text, std::string_view new_text) {
  const std::size_t at = text.find(old_text);
  EXPECT_NE(at, std::string::npos) << old_text;
  return text.replace(at, old_text.size(), new_text);
}

namespace py {
namespace {

std::string Marked(const std::vector<std::string>& items) {
  std::string out = "(";
  for (const std::string& item : items) out += item;
  return out;
}

}  // namespace

std::string Int(std::int64_t value) { return "\x8a\x08" + LittleEndian(value, 8); }
std::string Text(std::string_view text) { return "X" + LittleEndian(text.size(), 4).append(text); }
std::string Global(std::string_view module, std::string_view name) {
  return std::string("c").append(module).append("\n").append(name).append("\n");
}
std::string Tuple(const std::vector<std::string>& items) { return Marked(items) + "t"; }
std::string Ints(const Shape& values) {
  std::string out = "(";
  for (const std::int64_t value : values) out += Int(value);
  return out + "t";
}
std::string List(const std::vector<std::string>& items) { return "]" + Marked(items) + "e"; }
std::string Dict(const std::vector<std::pair<std::string, std::string>>& entries) {
  std::string out = "}(";
  for (const auto& [key, value] : entries) out += Text(key) + value;
  return out + "u";
}
std::string Call(const std::string& callable, const std::vector<std::string>& arguments) {
  return callable + Tuple(arguments) + "R";
}
std::string Instance(std::string_view name, const std::string& state) {
  return Global("made", name) + ")\x81" + state + "b";
}
std::string View(std::int64_t storage_count, std::int64_t offset, const Shape& shape,
                 const Shape& strides) {
  const std::string storage = Tuple({Text("storage"), Global("torch", "FloatStorage"), Text("0"),
                                     Text("cpu"), Int(storage_count)});
  return Call(Global("torch._utils", "_rebuild_tensor_v2"),
              {storage + "Q", Int(offset), Ints(shape), Ints(strides), "\x89", "}"});
}
std::string Pickle(const std::string& value) { return "\x80\x02" + value + "."; }

}  // namespace py

std::string MakeZip(const std::vector<MadeMember>& members, bool zip64) {
  std::string body, directory;
  for (const auto& [name, content] : members) {
    const std::string sizes = Repeated(LittleEndian(zip64 ? ~0ULL : content.size(), 4), 2);
    const std::string extra = zip64 ? LittleEndian(1, 2) + LittleEndian(24, 2) +
                                          Repeated(LittleEndian(content.size(), 8), 2) +
                                          LittleEndian(body.size(), 8)
                                    : "";
    const std::string name_size = LittleEndian(name.size(), 2);
    directory.append("PK\x01\x02").append(16, '\0').append(sizes).append(name_size);
    directory.append(LittleEndian(extra.size(), 2)).append(10, '\0');
    directory.append(LittleEndian(zip64 ? ~0ULL : body.size(), 4)).append(name).append(extra);
    body.append("PK\x03\x04")
        .append(22, '\0')
        .append(name_size)
        .append(2, '\0')
        .append(name)
        .append(content);
  }
  const std::string end =
      "PK\x05\x06" + std::string(4, '\0') + Repeated(LittleEndian(members.size(), 2), 2) +
      LittleEndian(directory.size(), 4) + LittleEndian(body.size(), 4) + std::string(2, '\0');
  return body + directory + end;
}

std::string MakeTorchZip(const std::string& value, const std::vector<float>& storage) {
  const std::string bytes(reinterpret_cast<const char*>(storage.data()),
                          storage.size() * sizeof(float));
  std::vector<MadeMember> members = {{"archive/data.pkl", py::Pickle(value)}};
  if (value.find("storage") != std::string::npos) members.push_back({"archive/data/0", bytes});
  return MakeZip(members);
}

std::string DescribeAsTheGeneratorDoes(const Tensor& tensor) {
  const detail::Bytes& bytes = detail::BytesOf(tensor);
  const std::string content = detail::ReadString(*bytes, 0, bytes->size());
  detail::Sha256Hasher hasher;
  hasher.Update(std::as_bytes(std::span(content)));
  return detail::TypeText(tensor.dtype(), tensor.shape()) + " " + hasher.Finish().substr(0, 16);
}

Checkpoint MadeFilesTest::OpenBytes(std::string_view content, const OpenOptions& options) const {
  return Checkpoint::Open(folder_.Write("made", content), options);
}

std::string MadeFilesTest::Refusal(const Path& path, const OpenOptions& options) const {
  try {
    Checkpoint::Open(path, options);
  } catch (const ArtifactError& error) {
    const std::string message = error.what(), prefix = (folder_ / "").string();
    return message.starts_with(prefix) ? message.substr(prefix.size()) : message;
  }
  ADD_FAILURE() << path << " opened";
  return "";
}

std::string MadeFilesTest::RefusalOfBytes(std::string_view content,
                                          const OpenOptions& options) const {
  return Refusal(folder_.Write("made", content), options);
}

Path MadeFilesTest::CopyOfData(const Path& relative) const {
  Path copy = folder_ / relative.filename();
  std::filesystem::copy(DataPath(relative), copy);
  return copy;
}

}  // namespace ckptest::test
