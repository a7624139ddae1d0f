cmake_minimum_required(VERSION 3.21)
file(STRINGS include/pb.h version_line REGEX "define PB_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(pb VERSION ${version} LANGUAGES C)

option(PB_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PB_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(PB_INSTALL "Add rules for cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(PB_WERROR "Treat warnings as errors" OFF)
option(PB_FUZZ "Build the fuzzers, with clang" OFF)
set(PB_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(REPLACE "-O3" "-O2" CMAKE_C_FLAGS_RELEASE "${CMAKE_C_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wno-missing-field-initializers
                    "$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>" "$<$<BOOL:${PB_WERROR}>:-Werror>"
                    -ffunction-sections -fdata-sections)
if(PB_SANITIZE)
  if(PB_SANITIZE MATCHES undefined) # gcc, unlike clang, leaves this one out of the group
    add_compile_options(-fsanitize=float-cast-overflow)
  endif()
  # With the checks, -O2 takes nearly twice as long to build, and runs little faster.
  add_compile_options(-fsanitize=${PB_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      $<$<CONFIG:Release>:-O1>)
  add_link_options(-fsanitize=${PB_SANITIZE})
endif()
if(PB_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -gline-tables-only)
endif()

include(cmake/dependencies.cmake)
find_path(PB_CJSON_INCLUDE cjson/cJSON.h)
if(pb_missing OR NOT PB_CJSON_INCLUDE)
  message(FATAL_ERROR "pb needs zlib and cJSON, with their headers. "
                      "On Debian or Ubuntu: apt install zlib1g-dev libcjson-dev")
endif()
target_include_directories(pb::cjson INTERFACE ${PB_CJSON_INCLUDE})
set(system_libraries pb::cjson ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)

# What the library's own files, and the tests of them, compile with.
add_library(pb_internal INTERFACE)
target_include_directories(pb_internal INTERFACE include src backends .)
target_compile_definitions(pb_internal INTERFACE _XOPEN_SOURCE PB_NO_OP_HELPERS) # X/Open, for M_PI
target_link_libraries(pb_internal INTERFACE ${system_libraries})

# Only src/platform is shown the system's extensions, so a call to one elsewhere does not compile.
file(GLOB platform_sources CONFIGURE_DEPENDS src/platform/*.c)
set_source_files_properties(${platform_sources} PROPERTIES COMPILE_DEFINITIONS _GNU_SOURCE)

file(GLOB runtime_sources CONFIGURE_DEPENDS
     src/base/*.c src/platform/*.c src/index/formula.c src/runtime/*.c src/generate/*.c
     serialize/*.c backends/*/run/*.c)
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS src/*.c backends/*/compile/*.c)
list(REMOVE_ITEM compiler_sources ${runtime_sources} ${command_sources})
# Their loops visit every weight, and need the vectoriser.
set_source_files_properties(src/quantize/rounding.c src/quantize/moments.c PROPERTIES COMPILE_OPTIONS -O3)

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     src/codegen/kernels/* backends/*/kernels/*)
string(REPLACE ";" "|" kernel_list "${kernel_files}")
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFILES=${kernel_list} -DOUTPUT=embedded.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${kernel_files} cmake/embed.cmake
  VERBATIM)

add_library(pb_runtime_objects OBJECT ${runtime_sources})
add_library(pb_compiler_objects OBJECT ${compiler_sources} embedded.c)
target_link_libraries(pb_runtime_objects PRIVATE pb_internal)
target_link_libraries(pb_compiler_objects PRIVATE pb_internal)

set(all_objects $<TARGET_OBJECTS:pb_runtime_objects> $<TARGET_OBJECTS:pb_compiler_objects>)
add_library(pb_runtime STATIC $<TARGET_OBJECTS:pb_runtime_objects>)
add_library(pb STATIC ${all_objects})
add_library(pb_shared SHARED ${all_objects})
set_target_properties(pb_shared PROPERTIES OUTPUT_NAME pb SOVERSION 0)
if(NOT PB_SANITIZE) # a sanitizer's symbols may come from the program
  target_link_options(pb_shared PRIVATE LINKER:-z,defs)
endif()
foreach(library pb pb_runtime pb_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${system_libraries})
endforeach()
add_library(pb::pb ALIAS pb)
add_library(pb::runtime ALIAS pb_runtime)
add_library(pb::shared ALIAS pb_shared)

add_executable(pb_command ${command_sources})
set_target_properties(pb_command PROPERTIES OUTPUT_NAME pb)
target_include_directories(pb_command PRIVATE src .) # for base/ and serialize/
target_link_libraries(pb_command PRIVATE pb::pb pb::cjson)
add_executable(pb::command ALIAS pb_command)

include(cmake/add_model.cmake)
if(SKBUILD)
  include(cmake/wheel.cmake)
elseif(PB_INSTALL)
  include(cmake/install.cmake)
endif()
if(PB_EXAMPLES)
  add_subdirectory(examples)
endif()
if(PB_FUZZ)
  include(tests/fuzz/fuzzers.cmake)
endif()
if(PB_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
