#include "support/emulator.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "support/test.h"

#define DRIVER_PATH PB_BINARY_DIR "/tests/libemulated_cuda.so"
#define NVRTC_PATH PB_BINARY_DIR "/tests/libemulated_nvrtc.so"

void use_emulator(const char *architecture) {
    setenv("PB_CUDA_LIBRARY", DRIVER_PATH, 1);
    setenv("PB_NVRTC_LIBRARY", NVRTC_PATH, 1);
    setenv("PB_EMULATOR_ARCHITECTURE", architecture, 1);
}

void *emulator_symbol(const char *name) {
    void *library = dlopen(DRIVER_PATH, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    void *symbol = dlsym(library, name);
    assert_non_null(symbol);
    return symbol;
}

const emulated_counts *emulator_counts_now(void) {
    return emulator_symbol("emulator_counts");
}
