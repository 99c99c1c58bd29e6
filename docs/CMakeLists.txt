# Compiles every ```cpp block of the README and the docs. A block is either declarations, which join
# those before it on its page, or statements, which get a function of their own.

function(ckptest_append_blocks page out_source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} text)
  cmake_path(GET page STEM stem)
  string(MAKE_C_IDENTIFIER "page_${stem}" scope)
  set(source "${${out_source}}")
  set(number 0)
  while(TRUE)
    string(FIND "${text}" "```cpp\n" start)
    if(start EQUAL -1)
      break()
    endif()
    math(EXPR start "${start} + 7")
    string(SUBSTRING "${text}" ${start} -1 text)
    string(FIND "${text}" "```" length)
    string(SUBSTRING "${text}" 0 ${length} block)
    math(EXPR number "${number} + 1")

    string(REGEX MATCHALL "#include [^\n]*" includes "${block}")
    list(JOIN includes "\n" includes)
    string(REGEX REPLACE "#include [^\n]*" "" body "${block}")
    if(NOT block MATCHES "(^|\n)(TEST|class |struct |#include|INSTANTIATE)")
      set(body "void Block${number}() {\n${body}}\n")
    endif()
    string(APPEND source "// ${stem}, block ${number}\n${includes}\nnamespace ${scope} {\n"
      "using namespace ckptest;\nusing namespace testing;\n${body}}\n\n")
  endwhile()
  set(${out_source} "${source}" PARENT_SCOPE)
endfunction()

# ckptest_compile_pages(<target> HEADERS <header>... LIBRARIES <target>... PAGES <page>...)
function(ckptest_compile_pages target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;PAGES")
  set(code "")
  foreach(header IN LISTS arg_HEADERS)
    string(APPEND code "#include <${header}>\n")
  endforeach()
  foreach(page IN LISTS arg_PAGES)
    ckptest_append_blocks(${page} code)
  endforeach()
  file(CONFIGURE OUTPUT ${target}.cc CONTENT "@code@" @ONLY)
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${target}.cc)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
endfunction()

set(headers ckptest/ckptest.h ckptest/eigen.h ckptest/evidence.h ckptest/json.h
  ckptest/schema.h ckptest/trace.h ckptest/training.h)
file(GLOB pages CONFIGURE_DEPENDS *.md ${PROJECT_SOURCE_DIR}/README.md)
list(FILTER pages EXCLUDE REGEX "/torch\\.md$")
ckptest_compile_pages(docs_code HEADERS ${headers} LIBRARIES ckptest::ckptest PAGES ${pages})
if(TARGET ckptest::torch)
  ckptest_compile_pages(docs_torch_code
    HEADERS ckptest/ckptest.h ckptest/torch.h torch/torch.h torch/script.h
    LIBRARIES ckptest::ckptest ckptest::torch
    PAGES ${CMAKE_CURRENT_SOURCE_DIR}/torch.md)
endif()
