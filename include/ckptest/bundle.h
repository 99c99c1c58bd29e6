// The files of a bundle of evidence: listings, object code, and the digests of them all.
//
//   EXPECT_THAT(ReadBytes("kernel.asm.gz"), HasSubstr("vfmadd231ps"));
//   EXPECT_LT(ReadObject("kernel.o.gz").section_sizes.at(".text"), 4096);
//
// This is a part of evidence.h that needs no GoogleTest. Target: ckptest::core.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "ckptest/checkpoint.h"
#include "ckptest/options.h"

namespace ckptest {

struct ReadOptions {
  NameTheFields _ = {};
  std::int64_t max_bytes = std::int64_t{256} << 20;  // Of content held in memory, once inflated.
};

// A file's content, inflated if it is gzip, which is told from its first bytes. Throws
// ArtifactError if the file is absent or over the limit, or its gzip stream is cut or damaged.
std::string ReadBytes(const Path& path);
std::string ReadBytes(const Path& path, const ReadOptions& options);

struct ObjectFile {
  std::string format;                                 // "ELF" or "Mach-O".
  std::string machine;                                // "x86_64", "arm64", "riscv64", "cuda", ...
  std::map<std::string, std::int64_t> section_sizes;  // Sections that share a name are added up.
};

// Reads a 64-bit object file, library or program, plain or gzip. Throws ArtifactError for any other
// file, and for one whose headers point outside it.
ObjectFile ReadObject(const Path& path);
ObjectFile ReadObject(const Path& path, const ReadOptions& options);

// The SHA-256 of every file under `directory`, as stored, by its relative path: "code/kernel.o.gz".
// Links are followed, but not to a folder that is listed anyway. Throws ArtifactError if there is
// no file, or anything cannot be read.
std::map<std::string, std::string> TreeDigests(const Path& directory);

}  // namespace ckptest
