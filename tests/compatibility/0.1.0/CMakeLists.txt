if(FETCH_URL)
  foreach(name TORCH CLI INSTALL UNITY_BUILD WERROR BENCHMARKS FUZZERS)
    if(NOT DEFINED CACHE{CKPTEST_${name}})
      message(SEND_ERROR "The option CKPTEST_${name} is gone")
    endif()
  endforeach()
else()
  set(components core matchers fixtures)
  if(WITH_TORCH)
    list(APPEND components torch)
  endif()
  find_package(ckptest 0.1.0 REQUIRED COMPONENTS ${components})
  foreach(component IN LISTS components)
    if(NOT ckptest_${component}_FOUND)
      message(SEND_ERROR "ckptest_${component}_FOUND is not set")
    endif()
  endforeach()
endif()
set(data "${CMAKE_CURRENT_SOURCE_DIR}/data")

# Each target is enough by itself. It brings C++20 too, which nothing here asks for.
foreach(target core matchers fixtures ckptest)
  add_executable(only_${target} targets/${target}.cc)
  target_link_libraries(only_${target} PRIVATE ckptest::${target})
endforeach()
add_test(NAME 0.1.0/only_core COMMAND only_core)
target_link_libraries(only_matchers PRIVATE GTest::gmock_main)
target_link_libraries(only_fixtures PRIVATE GTest::gtest_main)
target_link_libraries(only_ckptest PRIVATE GTest::gmock_main)
ckptest_discover_tests(only_matchers)
ckptest_discover_tests(only_ckptest PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${data}")
ckptest_discover_tests(only_fixtures
  TEST_PREFIX discovered/ TEST_FILTER "Present.*:Models/*" WORKING_DIRECTORY "${data}"
  EXTRA_ARGS --gtest_also_run_disabled_tests DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS labelled TIMEOUT 600)
if(ONLY_TARGETS)
  return()
endif()

include(headers.cmake)

find_program(CKPTEST_COMMAND ckptest REQUIRED NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH)
add_executable(release_0_1_0 support.cc
  command_test.cc evidence_test.cc fixtures_test.cc matchers_test.cc measures_test.cc
  tensors_test.cc updates_test.cc)
set_target_properties(release_0_1_0 PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(release_0_1_0 PRIVATE ckptest::ckptest GTest::gmock_main)
target_compile_definitions(release_0_1_0 PRIVATE
  DATA_FOLDER="${data}" BUILD_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
  CKPTEST_PROGRAM="${CKPTEST_COMMAND}" CTEST_PROGRAM="${CMAKE_CTEST_COMMAND}"
  FIXTURES_PROGRAM="$<TARGET_FILE:only_fixtures>")
add_dependencies(release_0_1_0 only_fixtures)
add_test(NAME 0.1.0 COMMAND release_0_1_0 --gtest_brief=1)

if(WITH_TORCH)
  add_executable(only_torch targets/torch.cc)
  target_link_libraries(only_torch PRIVATE ckptest::torch GTest::gmock_main)
  add_test(NAME 0.1.0/only_torch COMMAND only_torch --gtest_brief=1)
endif()
