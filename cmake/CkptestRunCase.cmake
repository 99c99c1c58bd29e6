# Runs one case for ckptest_discover_tests(). ctest alone cannot ask for both a zero exit status and
# a line of output, so it would call a failure skipped, and a case that never ran passed.
#
#   cmake -Dsettings=<file> (-Dcase=<name> -Dtoken=<mark of a skip> | -Dproblem=<text>) -P <this file>
cmake_minimum_required(VERSION 3.22)

if(DEFINED problem)
  message(FATAL_ERROR " ${problem}")
endif()
include("${settings}")

# The listing has already chosen the cases, and each of them runs at least once.
foreach(variable IN LISTS narrowing_variables)
  unset(ENV{${variable}})
endforeach()
if("$ENV{GTEST_REPEAT}" EQUAL 0)
  unset(ENV{GTEST_REPEAT})
endif()
execute_process(
  COMMAND ${emulator} "${program}" ${extra_args}
    "--gtest_filter=${case}" --gtest_color=no --gtest_brief=0 --gtest_print_time=1
  WORKING_DIRECTORY "${folder}"
  RESULT_VARIABLE status
  OUTPUT_VARIABLE output ERROR_VARIABLE output ECHO_OUTPUT_VARIABLE ECHO_ERROR_VARIABLE)

string(FIND "${output}" "[       OK ] ${case} (" passed)
string(FIND "${output}" "[  SKIPPED ] ${case} (" skipped)
# After a skip in a global environment, GoogleTest starts no case, and counts them all as passed.
if(output MATCHES "Global test environment set-up.*Global test environment tear-down"
    AND NOT output MATCHES "\\[ RUN      \\]")
  set(skipped 0)
endif()

if(NOT status STREQUAL "0")
  message(FATAL_ERROR " ${case} failed (status: ${status})")
elseif(passed EQUAL -1 AND skipped EQUAL -1)
  message(FATAL_ERROR " ${case} did not run to its end, though the program reported no failure")
elseif(passed EQUAL -1)
  message(STATUS "Skipped (${token})")
endif()
