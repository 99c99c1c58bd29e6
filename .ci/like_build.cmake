# Given as CMAKE_TOOLCHAIN_FILE, this makes a plain build of ckptest use the flags of the preset
# "default". In a folder beside build/, all its objects then come from ccache.
if(CMAKE_PROJECT_NAME STREQUAL "ckptest")
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
  set(CMAKE_CXX_COMPILER_LAUNCHER ccache CACHE STRING "")
  set(CKPTEST_WERROR ON CACHE BOOL "")
endif()
