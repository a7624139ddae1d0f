# The emulator: doubles of the CUDA driver and of NVRTC (docs/emulator.md). They switch stacks and
# catch faults, which the sanitizers cannot follow, so they are built without them.
find_program(PB_CXX_COMPILER NAMES c++ g++ clang++ REQUIRED)

file(GLOB driver_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(FILTER driver_sources EXCLUDE REGEX "(nvrtc|_test)\\.c$")
add_library(emulated_cuda MODULE ${driver_sources})
add_library(emulated_nvrtc MODULE ${CMAKE_CURRENT_LIST_DIR}/nvrtc.c)
foreach(double emulated_cuda emulated_nvrtc)
  target_include_directories(${double} PRIVATE . ${PROJECT_SOURCE_DIR}/backends)
  target_compile_definitions(${double} PRIVATE _GNU_SOURCE)
  target_compile_options(${double} PRIVATE -O3 -fno-sanitize=all)
  target_link_options(${double} PRIVATE -fno-sanitize=all)
  target_link_libraries(${double} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
  add_dependencies(test_support ${double})
endforeach()
target_compile_definitions(emulated_nvrtc PRIVATE PB_EMULATOR_COMPILER="${PB_CXX_COMPILER}"
                           PB_EMULATOR_SOURCE_DIR="${CMAKE_CURRENT_LIST_DIR}")

# The kernel cache knows NVRTC by its file, which must therefore change with the headers it uses.
file(GLOB twins CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cuh)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/nvrtc.c PROPERTIES OBJECT_DEPENDS "${twins}")
