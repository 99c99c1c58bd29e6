# The part of ckptest_discover_tests() that runs inside ctest, each time it starts. The lower-case
# variables that nothing here sets come from the settings file.
cmake_policy(VERSION 3.22)

function(_ckptest_add_cases stem config)
  string(TOLOWER "${config}" config)
  set(settings "${stem}-${config}.cmake")
  if(NOT EXISTS "${settings}")
    message(FATAL_ERROR "ckptest_discover_tests: name the configuration, as in ctest -C Release")
  endif()
  include("${settings}")
  if(NOT EXISTS "${program}")
    _ckptest_add_run("${target}_NOT_BUILT" "-Dproblem=${program} has not been built")
    return()
  endif()

  # No output of a case can contain this by chance.
  string(RANDOM LENGTH 12 token)
  _ckptest_list_cases(cases "${stem}-${token}.xml")
  _ckptest_read_shard(shard shards)
  set(enabled 0)
  foreach(case IN LISTS cases)
    if(case MATCHES "(^|[./])DISABLED_" AND NOT "--gtest_also_run_disabled_tests" IN_LIST extra_args)
      _ckptest_add_run("${case}" "-Dproblem=${case} is disabled")
      set_tests_properties("${prefix}${case}" PROPERTIES DISABLED TRUE)
      continue()
    endif()
    math(EXPR owner "${enabled} % ${shards}")
    math(EXPR enabled "${enabled} + 1")
    if(owner EQUAL shard)
      _ckptest_add_run("${case}" "-Dcase=${case}" "-Dtoken=${token}")
      set_tests_properties("${prefix}${case}" PROPERTIES SKIP_REGULAR_EXPRESSION "${token}")
    endif()
  endforeach()
  if(enabled EQUAL 0)
    _ckptest_add_run("${target}_HAS_NO_TESTS" "-Dproblem=${program} has no test to run")
  endif()
endfunction()

# Adds a test that runs CkptestRunCase.cmake with the further arguments.
function(_ckptest_add_run name)
  add_test("${prefix}${name}" "${cmake}" "-Dsettings=${settings}" ${ARGN}
    -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CkptestRunCase.cmake")
  cmake_language(EVAL CODE "set_tests_properties([==[${prefix}${name}]==] PROPERTIES
    ENVIRONMENT [==[${environment}]==] ${properties})")
endfunction()

# The list comes from a report file, because a program may print anything before it.
function(_ckptest_list_cases out report)
  if(NOT filter STREQUAL "")
    list(APPEND extra_args "--gtest_filter=${filter}")
  endif()
  list(TRANSFORM narrowing_variables PREPEND --unset= OUTPUT_VARIABLE unset_narrowing)
  execute_process(
    COMMAND "${cmake}" -E env ${unset_narrowing} ${environment}
      ${emulator} "${program}" ${extra_args} --gtest_list_tests "--gtest_output=xml:${report}"
    WORKING_DIRECTORY "${folder}" TIMEOUT ${timeout}
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  set(xml "")
  if(EXISTS "${report}")
    file(READ "${report}" xml)
    file(REMOVE "${report}")
  endif()
  # This stops ctest. A failing test would not do, since -R could leave it out.
  if(NOT status STREQUAL "0" OR NOT xml MATCHES "</testsuites>")
    message(FATAL_ERROR "ckptest_discover_tests: ${program} did not list its tests "
      "(status: ${status}; working directory: ${folder})\n${output}")
  endif()

  # For a TEST_P with no instances, GoogleTest adds the failing case
  # GoogleTestVerification.UninstantiatedParameterizedTestSuite<Suite>.
  string(REPLACE "&lt;" "<" xml "${xml}")
  string(REPLACE "&gt;" ">" xml "${xml}")
  set(cases "")
  string(REGEX MATCHALL "<test(suite|case) name=\"[^\"]*\"" elements "${xml}")
  foreach(element IN LISTS elements)
    if(element MATCHES "^<testsuite name=\"(.*)\"$")
      set(suite "${CMAKE_MATCH_1}")
    elseif(element MATCHES "^<testcase name=\"(.*)\"$")
      list(APPEND cases "${suite}.${CMAKE_MATCH_1}")
    else()
      message(FATAL_ERROR "ckptest_discover_tests: ${program} has a test whose name is not valid: "
        "${element}")
    endif()
  endforeach()
  set(${out} "${cases}" PARENT_SCOPE)
endfunction()

function(_ckptest_read_shard out_index out_total)
  set(index "$ENV{GTEST_SHARD_INDEX}")
  set(total "$ENV{GTEST_TOTAL_SHARDS}")
  if("${index}${total}" STREQUAL "")
    set(index 0)
    set(total 1)
  elseif(NOT "${index}/${total}" MATCHES "^[0-9]+/[0-9]+$" OR NOT index LESS total)
    message(FATAL_ERROR "ckptest_discover_tests: GTEST_SHARD_INDEX is \"${index}\" and "
      "GTEST_TOTAL_SHARDS is \"${total}\"; set both, with the index from 0 and below the total")
  endif()
  set(${out_index} ${index} PARENT_SCOPE)
  set(${out_total} ${total} PARENT_SCOPE)
endfunction()
