# The runtime is tested on a program put together by hand, whose kernels are an ordinary module.
add_library(sample_kernels MODULE runtime/sample_kernels.c)
add_library(runtime_sample STATIC runtime/sample.c runtime/pretend_gpu.c runtime/process_state.c)
add_dependencies(runtime_sample sample_kernels)
target_compile_definitions(runtime_sample PRIVATE SAMPLE_KERNELS="$<TARGET_FILE:sample_kernels>")
target_link_libraries(runtime_sample PUBLIC test_support)

foreach(source IN LISTS test_sources)
  if(source MATCHES "^(runtime|serialize)/(.*)\\.c$")
    target_link_libraries(${CMAKE_MATCH_1}_${CMAKE_MATCH_2} PRIVATE runtime_sample)
  endif()
endforeach()

# The functions that injection.c stands in for are read from it.
target_sources(runtime_faults_test PRIVATE runtime/injection.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runtime/injection.c)
file(STRINGS runtime/injection.c wrapped REGEX "^(ALLOCATION|SYSTEM_CALL)\\(")
list(TRANSFORM wrapped REPLACE "^[^,]*, ([a-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(runtime_faults_test PRIVATE ${wrapped})
