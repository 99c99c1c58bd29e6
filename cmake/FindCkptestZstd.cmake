# Finds libzstd, whose own CMake package is absent or differs from one distribution to the next.
include("${CMAKE_CURRENT_LIST_DIR}/CkptestFindLibrary.cmake")
ckptest_find_library(CkptestZstd zstd.h zstd)
