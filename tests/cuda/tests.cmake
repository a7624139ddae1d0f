target_link_options(cuda_hopper_test PRIVATE -Wl,--wrap=pb_offer,--wrap=pb_hopper_offer_tilings)
target_link_options(cuda_hopper_attention_test PRIVATE -Wl,--wrap=pb_offer)

# What pb declares of CUDA is checked against NVIDIA's headers, where they are installed.
find_path(PB_CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
          PATH_SUFFIXES include)
find_program(PB_CXX_COMPILER NAMES c++ g++ clang++ REQUIRED)
if(EXISTS ${PB_CUDA_INCLUDE}/cuda.h)
  add_test(NAME cuda_declarations
           COMMAND ${PB_CXX_COMPILER} -std=c++17 -fsyntax-only -isystem ${PB_CUDA_INCLUDE}
                   -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/backends
                   ${CMAKE_CURRENT_LIST_DIR}/declarations.cpp)
else()
  add_test(NAME cuda_declarations
           COMMAND ${CMAKE_COMMAND} -E echo "skipped: no cuda.h and nvrtc.h; set CUDA_HOME")
  set_tests_properties(cuda_declarations PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
