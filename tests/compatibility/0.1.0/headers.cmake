# Each header compiles by itself with its target, and still declares the names that it had.
foreach(target core matchers fixtures)
  add_library(headers_of_${target} OBJECT)
  target_link_libraries(headers_of_${target} PRIVATE ckptest::${target})
endforeach()

function(expect_header target header)
  set(text "#include <ckptest/${header}>\n")
  if(target STREQUAL "core")
    string(APPEND text "#ifdef TEST_F\n#error ${header} must not need GoogleTest\n#endif\n")
  endif()
  foreach(name IN LISTS ARGN)
    string(APPEND text "using ckptest::${name};\n")
  endforeach()
  set(source "${CMAKE_CURRENT_BINARY_DIR}/headers/${header}.cc")
  file(GENERATE OUTPUT "${source}" CONTENT "${text}")
  target_sources(headers_of_${target} PRIVATE "${source}")
endfunction()

expect_header(core bundle.h ReadOptions ReadBytes ObjectFile ReadObject TreeDigests)
expect_header(core checkpoint.h Path OpenOptions Checkpoint)
expect_header(core compare.h Relation Name Distance TensorDiff Comparison Compare)
expect_header(core diagnosis.h Cause Name Diagnosis Diagnose)
expect_header(core digest.h Sha256 FileSha256)
expect_header(core dtype.h DType Name ParseDType)
expect_header(core error.h Error ArtifactError UsageError)
expect_header(core layout.h InHuggingFaceLayout)
expect_header(core lock.h Lock)
expect_header(core optimizers.h AdamW AdamState Sgd ReferenceUpdate RecoverGradient StableRank)
expect_header(core options.h NameTheFields)
expect_header(core partition.h Part Partition)
expect_header(core scales.h Log10Histogram ScaleSample ScaleStats ScanScales)
expect_header(core summary.h Summary Summarize)
expect_header(core tensor.h Shape Tensor JoinRows MatMul)
expect_header(core tolerance.h Over Tolerance ToleranceFor Closeness)
expect_header(core visits.h Visit PairedSummary SummarizePairs)

expect_header(matchers eigen.h ToEigen FromEigen)
expect_header(matchers evidence.h IsFairComparison ReadBytes SummarizePairs)
expect_header(matchers json.h ReadJson Metadata JsonAt)
expect_header(matchers matchers/comparison.h
  TensorNear TensorClose CheckpointNear IdenticalTo CastEqualTo ChangedFrom)
expect_header(matchers matchers/health.h LooksHealthy)
expect_header(matchers matchers/intact.h IsIntact)
expect_header(matchers matchers/lock.h MatchesLock MatchesSchema NearLock)
expect_header(matchers matchers/mutations.h Mutation CommonFaults RejectsMutations)
expect_header(matchers matchers/scales.h ScalesFinite ScalesWithin)
expect_header(matchers matchers/types.h TensorMatcher CheckpointMatcher EitherMatcher)
expect_header(matchers matchers/updates.h UpdateMatchesReference UpdateScalesLinearly HasStableRank)
expect_header(matchers matchers/values.h HasShape HasDType AllFinite AllZero EveryTensor)
# It includes none of libtorch's headers.
expect_header(matchers torch.h
  LoadOptions LoadsStrictly LoadStateDict StateDict CountParameters FromTorch ToTorch)

expect_header(fixtures fixtures/artifact.h IfAbsent ArtifactTest)
expect_header(fixtures fixtures/manifest.h
  ManifestEntry ManifestOptions ManifestEntries EntryName ManifestTest)

# The headers that gather others, with a name from each of those. ckptest.h is all that the tests
# beside this file include.
expect_header(core core.h Checkpoint Compare Diagnose Sha256 ParseDType Error InHuggingFaceLayout
  Lock AdamW Partition ScanScales Summarize Tensor Tolerance)
expect_header(matchers matchers.h Summarize TensorNear LooksHealthy IsIntact MatchesLock
  CommonFaults ScalesFinite EitherMatcher HasStableRank HasShape)
expect_header(fixtures fixtures.h ArtifactTest ManifestTest)
