# Stands in for libdeflate's source, so that fetching is tested with no network. It installs the
# system's build of the library.
cmake_minimum_required(VERSION 3.22)
project(stand_in LANGUAGES C)

find_file(header libdeflate.h REQUIRED)
find_library(library libdeflate.a REQUIRED)
install(FILES ${header} TYPE INCLUDE)
install(FILES ${library} TYPE LIB)
