# Finds utfcpp, which is only headers. Its CMake package and target differ between versions 3 and 4.
include(FindPackageHandleStandardArgs)

find_path(CKPTEST_UTFCPP_INCLUDE_DIR utf8/checked.h PATH_SUFFIXES utf8cpp
  DOC "The folder of utfcpp's utf8.h")
find_package_handle_standard_args(CkptestUtfcpp REQUIRED_VARS CKPTEST_UTFCPP_INCLUDE_DIR)
if(CkptestUtfcpp_FOUND)
  add_library(CkptestUtfcpp::CkptestUtfcpp INTERFACE IMPORTED)
  target_include_directories(CkptestUtfcpp::CkptestUtfcpp INTERFACE "${CKPTEST_UTFCPP_INCLUDE_DIR}")
endif()
