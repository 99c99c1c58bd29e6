# Installs this build, runs the installed `ckptest init`, and builds and runs what that wrote. The
# checkpoint is a hard case: it has an awkward name, and it is not healthy.
cmake_minimum_required(VERSION 3.22)

set(prefix "${scratch}/prefix")
set(project "${scratch}/my contracts")
set(model "${scratch}/it's \"módel\" $1.gguf")

file(REMOVE_RECURSE "${scratch}")
file(MAKE_DIRECTORY "${scratch}")
file(COPY_FILE "${data}/faults/nan_experts.gguf" "${model}")

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install "${build}" --config "${config}" --prefix "${prefix}")
run("${prefix}/${bindir}/ckptest" init "${model}" -o "${project}"
  --strip-prefix absent. --select "*" --except "absent.*" --except absent --max-rank 8
  --source "${data}/faults/nan_experts.gguf" --rounded --slack 1.5 --ignore absent)

# The starter is built as the library was, so that it links under a sanitizer too.
load_cache("${build}" READ_WITH_PREFIX built_ CMAKE_GENERATOR CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS
  CMAKE_EXE_LINKER_FLAGS CMAKE_PREFIX_PATH)
set(ENV{CXX} "${built_CMAKE_CXX_COMPILER}")
set(ENV{CXXFLAGS} "${built_CMAKE_CXX_FLAGS}")
set(ENV{LDFLAGS} "${built_CMAKE_EXE_LINKER_FLAGS}")
string(JOIN : prefixes "${prefix}" ${built_CMAKE_PREFIX_PATH} $ENV{CMAKE_PREFIX_PATH})
set(ENV{CMAKE_PREFIX_PATH} "${prefixes}")
run(${CMAKE_COMMAND} -G "${built_CMAKE_GENERATOR}" -S "${project}" -B "${project}/build")
run(${CMAKE_COMMAND} --build "${project}/build" --config Debug)

set(run_tests ${CMAKE_CTEST_COMMAND} --test-dir "${project}/build" -C Debug --no-tests=error)
run(${run_tests} --output-on-failure)

file(COPY_FILE "${data}/gguf/plain.gguf" "${model}")
execute_process(COMMAND ${run_tests} RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
if(status EQUAL 0)
  message(FATAL_ERROR "The starter's tests pass for another checkpoint too")
endif()

file(REMOVE_RECURSE "${scratch}")
