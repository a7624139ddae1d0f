# The examples use the public API alone.
function(add_example name)
  cmake_parse_arguments(example "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(example_${name} ${example_SOURCES})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(example_${name} PRIVATE ${example_LIBRARIES} m)
endfunction()

add_example(edges_compile SOURCES edges/compile.c LIBRARIES pb::pb)
add_example(edges_run SOURCES edges/run.c LIBRARIES pb::runtime)
add_example(embed SOURCES embed/embed.c LIBRARIES pb::pb)

add_library(example_common STATIC common.c dictionary.c)
target_include_directories(example_common PUBLIC . ../include)
add_example(runner SOURCES runner/main.c LIBRARIES example_common pb::runtime)
add_example(digits_compile SOURCES digits/compile.c LIBRARIES example_common pb::pb)
add_example(digits_train SOURCES digits/train.c LIBRARIES example_common pb::runtime)
add_example(detect_compile SOURCES detect/compile.c LIBRARIES example_common pb::pb)
add_example(detect_run SOURCES detect/run.c LIBRARIES example_common pb::runtime)

find_library(PB_UTF8PROC_LIBRARY utf8proc)
if(NOT PB_UTF8PROC_LIBRARY)
  message(STATUS "Leaving out the examples that read text: they need libutf8proc-dev")
  return()
endif()

add_library(example_wordpiece STATIC similarity/wordpiece.c)
target_link_libraries(example_wordpiece PUBLIC example_common ${PB_UTF8PROC_LIBRARY})
add_example(similarity SOURCES similarity/main.c LIBRARIES example_wordpiece pb::runtime)

add_library(example_bpe STATIC chat/bpe.c chat/json_file.c)
target_link_libraries(example_bpe PUBLIC example_common pb::cjson ${PB_UTF8PROC_LIBRARY})
add_example(chat_compile SOURCES chat/compile.c LIBRARIES example_common pb::pb)
add_example(chat_run SOURCES chat/run.c LIBRARIES example_bpe pb::runtime)
