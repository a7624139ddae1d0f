# The emulator: doubles of each vendor's driver and compiler (docs/emulator.md). They switch stacks
# and catch faults, which the sanitizers cannot follow, so they are built without them.
find_program(PB_CXX_COMPILER NAMES c++ g++ clang++ REQUIRED)
set(here ${CMAKE_CURRENT_LIST_DIR})

file(GLOB core_sources CONFIGURE_DEPENDS ${here}/*.c)
list(FILTER core_sources EXCLUDE REGEX "(compiler|_test)\\.c$")
add_library(emulator_core OBJECT ${core_sources})
add_library(emulated_cuda MODULE ${here}/nvidia/chip.c $<TARGET_OBJECTS:emulator_core>)
add_library(emulated_hip MODULE ${here}/amd/chip.c ${here}/amd/runtime.c
            $<TARGET_OBJECTS:emulator_core>)
add_library(emulated_nvrtc MODULE ${here}/nvidia/nvrtc.c ${here}/compiler.c)
add_library(emulated_hiprtc MODULE ${here}/amd/hiprtc.c ${here}/compiler.c)
foreach(double emulator_core emulated_cuda emulated_hip emulated_nvrtc emulated_hiprtc)
  target_include_directories(${double} PRIVATE . ${PROJECT_SOURCE_DIR}/backends)
  target_compile_definitions(${double} PRIVATE _GNU_SOURCE PB_EMULATOR_SOURCE_DIR="${here}"
                                               PB_EMULATOR_COMPILER="${PB_CXX_COMPILER}")
  target_compile_options(${double} PRIVATE -O3 -fno-sanitize=all)
  # HIP's double is built on CUDA's, and must call its own even beside the real one.
  target_link_options(${double} PRIVATE -fno-sanitize=all LINKER:-Bsymbolic)
  target_link_libraries(${double} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
  add_dependencies(test_support ${double})
endforeach()

# The kernel cache knows a compiler by its file, which must therefore change with the headers it uses.
file(GLOB_RECURSE twins CONFIGURE_DEPENDS ${here}/*.cuh)
set_source_files_properties(${here}/compiler.c PROPERTIES OBJECT_DEPENDS "${twins}")
