# ckptest_discover_tests(<target>
#   [TEST_PREFIX <prefix>] [TEST_FILTER <gtest filter>] [WORKING_DIRECTORY <folder>]
#   [EXTRA_ARGS <argument>...] [DISCOVERY_TIMEOUT <seconds>] [PROPERTIES <name> <value>...])
#
# Makes each case of a GoogleTest program a ctest test. The options mean what they do for
# gtest_discover_tests(), but:
#
# - The cases are listed afresh on every ctest run, with the tests' own ENVIRONMENT property, so an
#   edited manifest needs no rebuild.
# - A program with no case to run fails, and so does a case that did not really run.
# - A failure is never taken for a skip, whatever the case prints.
# - A skip in a global environment skips each case.
# - GTEST_TOTAL_SHARDS and GTEST_SHARD_INDEX choose a share of the cases. No other variable does.
# - Properties and arguments that would hide a failure or a case are refused.
#
#   ckptest_discover_tests(contracts PROPERTIES ENVIRONMENT "CKPTEST_ROOT=${PROJECT_SOURCE_DIR}/data")
include_guard(GLOBAL)
cmake_policy(VERSION 3.22)

function(ckptest_discover_tests target)
  cmake_parse_arguments(PARSE_ARGV 1 arg ""
    "TEST_PREFIX;TEST_FILTER;WORKING_DIRECTORY;DISCOVERY_TIMEOUT" "EXTRA_ARGS;PROPERTIES")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ckptest_discover_tests: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT TARGET ${target})
    message(FATAL_ERROR "ckptest_discover_tests: ${target} is not a target")
  endif()
  if(NOT DEFINED arg_DISCOVERY_TIMEOUT)
    set(arg_DISCOVERY_TIMEOUT 120)
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  elseif(NOT arg_WORKING_DIRECTORY MATCHES "^\\$<")
    cmake_path(ABSOLUTE_PATH arg_WORKING_DIRECTORY BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  _ckptest_quote_properties("${arg_PROPERTIES}" properties environment)
  set(narrowing_variables GTEST_FILTER TESTBRIDGE_TEST_ONLY GTEST_FLAGFILE GTEST_LIST_TESTS
    GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX)
  list(JOIN narrowing_variables "|" any_variable)
  _ckptest_refuse_narrowing(ENVIRONMENT "${environment}" "(${any_variable})=|GTEST_REPEAT=0+")
  _ckptest_refuse_narrowing(EXTRA_ARGS "${arg_EXTRA_ARGS}"
    "--gtest_(filter|flagfile|list_tests|repeat=0+)")
  get_property(emulator TARGET ${target} PROPERTY CROSSCOMPILING_EMULATOR)

  # One target may be registered several times, with different options.
  get_property(includes DIRECTORY PROPERTY TEST_INCLUDE_FILES)
  list(LENGTH includes number)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/ckptest-cases/${target}-${number}")

  file(GENERATE OUTPUT "${stem}-$<LOWER_CASE:$<CONFIG>>.cmake" CONTENT "\
set(cmake [==[${CMAKE_COMMAND}]==])
set(target [==[${target}]==])
set(program [==[$<TARGET_FILE:${target}>]==])
set(emulator [==[${emulator}]==])
set(extra_args [==[${arg_EXTRA_ARGS}]==])
set(prefix [==[${arg_TEST_PREFIX}]==])
set(filter [==[${arg_TEST_FILTER}]==])
set(folder [==[${arg_WORKING_DIRECTORY}]==])
set(timeout [==[${arg_DISCOVERY_TIMEOUT}]==])
set(environment [==[${environment}]==])
set(narrowing_variables ${narrowing_variables})
set(properties [===[${properties}]===])
")
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  set(config "${CMAKE_BUILD_TYPE}")
  if(multi_config)
    set(config "\${CTEST_CONFIGURATION_TYPE}")
  endif()
  file(WRITE "${stem}.cmake" "\
include([==[${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CkptestListCases.cmake]==])
_ckptest_add_cases([==[${stem}]==] \"${config}\")
")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${stem}.cmake")
endfunction()

# An item may start inside a generator expression, as in $<$<CONFIG:Debug>:GTEST_FILTER=Quick*>.
function(_ckptest_refuse_narrowing option items pattern)
  if(items MATCHES "(^|[;:,])(${pattern})")
    message(FATAL_ERROR "ckptest_discover_tests: ${option} has ${CMAKE_MATCH_2}, which would leave "
      "cases out unseen. Choose cases with TEST_FILTER, or with ctest -R.")
  endif()
endfunction()

function(_ckptest_refuse_hiding_property name value)
  if(name MATCHES "(PASS|SKIP)_REGULAR_EXPRESSION|SKIP_RETURN_CODE"
      OR (name MATCHES "WILL_FAIL|DISABLED" AND value))
    message(FATAL_ERROR "ckptest_discover_tests: the property ${name} is refused, because ctest "
      "could then pass though a case fails. State the outcome in the test itself, with Not(...) "
      "or GTEST_SKIP().")
  elseif(name MATCHES "ENVIRONMENT_MODIFICATION")
    message(FATAL_ERROR "ckptest_discover_tests: the property ${name} is refused, because the "
      "listing of the cases would not see it. Use ENVIRONMENT.")
  endif()
endfunction()

# Gives the name-value pairs as CMake source, in which a value may be a list, and the ENVIRONMENT.
function(_ckptest_quote_properties pairs out_source out_environment)
  set(source "")
  set(environment "")
  set(name "")
  foreach(item IN LISTS pairs)
    if(name STREQUAL "")
      set(name "${item}")
      continue()
    endif()
    _ckptest_refuse_hiding_property("${name}" "${item}")
    if(name STREQUAL "ENVIRONMENT")
      list(APPEND environment "${item}")
    else()
      string(APPEND source " ${name} [==[${item}]==]")
    endif()
    set(name "")
  endforeach()
  if(NOT name STREQUAL "")
    message(FATAL_ERROR "ckptest_discover_tests: the property ${name} has no value")
  endif()
  set(${out_source} "${source}" PARENT_SCOPE)
  set(${out_environment} "${environment}" PARENT_SCOPE)
endfunction()
