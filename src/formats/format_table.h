// The one table of formats: how each is recognised, and what reads it. Opening a file, choosing
// among the files of a folder, and guarding an output all go by it.
//
// To add a format, give it a folder whose header has its Format and its functions, and add a row to
// format_table.cc. A reader reads headers only, and throws ArtifactError for a file that cannot be
// read in full.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/index.h"
#include "formats/shards/shard_names.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

struct FormatRow {
  using FileReader = Index (*)(const FilePtr&, const OpenOptions&);

  // "GGUF". For a format that is only named, what follows "it is": "an HDF5 file".
  std::string_view title;
  // Globs for the usual names of its files. A damaged file counts as what its name claims.
  std::array<std::string_view, 5> names = {};
  // A glob for names that other programs use too.
  std::string_view doubtful_name = {};

  // A file that is told by its first bytes, as ReadHead gives them.
  bool (*starts_as)(std::string_view head) = nullptr;
  bool (*resembles)(std::string_view head) = nullptr;  // Asked only if no row's `starts_as` holds.
  FileReader read = nullptr;
  FileReader read_with_parts = nullptr;  // If the file can name others that belong to it.
  // If files named "m-00001-of-00002" are not plain shards, but have rules of their own.
  Index (*read_numbered)(const Path& path, const Path& folder, const NumberedName&,
                         const OpenOptions&) = nullptr;
  bool has_index = false;  // Whether a folder is searched for a Hugging Face index of its files.

  // A zip that is told by its members.
  bool (*fills_zip)(const ZipArchive&) = nullptr;
  Index (*read_zip)(ZipArchive&, const OpenOptions&) = nullptr;

  // A folder that is told by the names of its files. Any one of those stands for all of it.
  bool (*fills_folder)(const std::vector<std::string>& names) = nullptr;
  Index (*read_folder)(const Path&, const OpenOptions&) = nullptr;

  // What to do with a format that is only named.
  std::string_view advice = {};

  bool is_read() const { return read != nullptr || read_zip != nullptr || read_folder != nullptr; }
};

// In the order in which a folder's files are preferred, so rows can be compared by address.
std::span<const FormatRow> FormatRows();

// Each gives null if no row fits.
const FormatRow* FormatByHead(std::string_view head);
const FormatRow* FormatByName(std::string_view name);
const FormatRow* FormatByDoubtfulName(std::string_view name);
const FormatRow* FormatByMembers(const ZipArchive& zip);
const FormatRow* FormatByFolder(const std::vector<std::string>& names);

bool StartsAsZip(std::string_view head);

// "an HDF5 file, which is unsupported", with the row's advice.
std::string UnreadFormatText(const FormatRow& row);

}  // namespace ckptest::detail
