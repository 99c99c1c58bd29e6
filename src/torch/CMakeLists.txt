# ckptest::torch. With CKPTEST_TORCH=AUTO it is left out unless a usable libtorch is found.
include(CkptestTorch)

if(NOT TARGET ckptest::matchers)
  if(NOT CKPTEST_TORCH STREQUAL "AUTO")
    message(FATAL_ERROR "ckptest::torch cannot be built without GoogleTest and the matchers.")
  endif()
  return()
endif()

if(NOT TARGET torch)
  find_package(Torch QUIET)
  # libtorch's targets name each other in generator expressions, which every consumer evaluates.
  ckptest_share_imported_targets(.*)
endif()

ckptest_check_torch(problem)
if(problem)
  if(NOT CKPTEST_TORCH STREQUAL "AUTO")
    message(FATAL_ERROR "ckptest::torch cannot be built: ${problem}")
  elseif(TARGET torch)
    message(WARNING "ckptest::torch is left out: ${problem}")
  endif()
  return()
endif()
message(STATUS "ckptest::torch uses libtorch ${Torch_VERSION} in ${TORCH_INSTALL_PREFIX}")

ckptest_add_library(torch FOLDERS ${CMAKE_CURRENT_SOURCE_DIR} LINKS_GTEST)
target_include_directories(ckptest_torch PRIVATE ${PROJECT_SOURCE_DIR}/matchers)
# TORCH_LIBRARIES adds nothing but the results of find_library, which can be another libtorch's.
target_link_libraries(ckptest_torch PUBLIC ckptest::matchers torch)
set_target_properties(ckptest_torch PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_source_files_properties(bridge.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The installed package holds its consumers to the same libtorch.
ckptest_torch_abi(abi)
set(CKPTEST_BUILT_TORCH_ABI "${abi}" PARENT_SCOPE)
set(CKPTEST_BUILT_TORCH_VERSION "${Torch_VERSION}" PARENT_SCOPE)
if(NOT TORCH_INSTALL_PREFIX IN_LIST CMAKE_SYSTEM_PREFIX_PATH)
  set(CKPTEST_BUILT_TORCH_PREFIX "${TORCH_INSTALL_PREFIX}" PARENT_SCOPE)
endif()
