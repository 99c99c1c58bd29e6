# How ckptest's own targets are built.

# Lets a parent project see those targets that this directory has found, and whose names match.
# A stand-in for one of the parent's own targets stays here, out of its way.
function(ckptest_share_imported_targets pattern)
  get_directory_property(imported IMPORTED_TARGETS)
  list(FILTER imported INCLUDE REGEX "${pattern}")
  foreach(target IN LISTS imported)
    get_target_property(is_stand_in ${target} CKPTEST_STAND_IN)
    if(NOT is_stand_in)
      set_property(TARGET ${target} PROPERTY IMPORTED_GLOBAL TRUE)
    endif()
  endforeach()
endfunction()

# Adds every .cc file under the folders. In a unity build each of these folders is compiled as one
# file, its subfolders included, so that the headers are parsed once for all of it.
# Highway includes a *_simd.cc file once for each instruction set, so those stay apart.
function(ckptest_add_sources target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cc")
    target_sources(${target} PRIVATE ${sources})
    list(FILTER sources EXCLUDE REGEX "_simd\\.cc$")
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${CKPTEST_UNITY_BUILD} UNITY_BUILD_MODE GROUP CXX_EXTENSIONS OFF)
endfunction()

# Gives a target the internal headers and the project's warnings.
function(ckptest_use_internals target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${CKPTEST_WERROR}>:-Werror>
    # GCC 12 warns falsely about std::string's operator+ (GCC bug 105651).
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
endfunction()

# Makes ckptest_<name> available as ckptest::<name>, in this build and once installed.
function(ckptest_export name)
  add_library(ckptest::${name} ALIAS ckptest_${name})
  set_target_properties(ckptest_${name} PROPERTIES EXPORT_NAME ${name})
  if(CKPTEST_INSTALL)
    # A consumer loads only the sets whose dependencies it has.
    set(export_set matchers)
    if(name MATCHES "^(core|torch)$")
      set(export_set ${name})
    endif()
    install(TARGETS ckptest_${name} EXPORT ckptest-${export_set})
  endif()
endfunction()

# ckptest_add_library(<name> FOLDERS <folder>... [LINKS_GTEST])
function(ckptest_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg LINKS_GTEST "" FOLDERS)
  set(target ckptest_${name})
  # A shared library would hold its own copy of a static GoogleTest, whose globals are then
  # destroyed twice.
  set(type "")
  if(arg_LINKS_GTEST)
    get_target_property(gtest_type GTest::gtest TYPE)
    if(NOT gtest_type STREQUAL "SHARED_LIBRARY")
      set(type STATIC)
    endif()
  endif()
  add_library(${target} ${type})
  ckptest_add_sources(${target} ${arg_FOLDERS})
  ckptest_use_internals(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "${CKPTEST_ORIGIN}")
  ckptest_export(${name})
endfunction()
