#include "support/emulator.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

#define DOUBLE(name) PB_BINARY_DIR "/tests/libemulated_" name ".so"

static const char *latest_driver;

const char *use_emulator(const char *architecture) {
    if (strncmp(architecture, "gfx", strlen("gfx")) == 0) {
        setenv("PB_HIP_LIBRARY", latest_driver = DOUBLE("hip"), 1);
        setenv("PB_HIPRTC_LIBRARY", DOUBLE("hiprtc"), 1);
        setenv("PB_EMULATOR_AMD_ARCHITECTURE", architecture, 1);
        return "hip";
    }
    setenv("PB_CUDA_LIBRARY", latest_driver = DOUBLE("cuda"), 1);
    setenv("PB_NVRTC_LIBRARY", DOUBLE("nvrtc"), 1);
    setenv("PB_EMULATOR_ARCHITECTURE", architecture, 1);
    return "cuda";
}

void *emulator_symbol(const char *name) {
    void *library = dlopen(latest_driver, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    void *symbol = dlsym(library, name);
    assert_non_null(symbol);
    return symbol;
}

const emulated_counts *emulator_counts_now(void) {
    return emulator_symbol("emulator_counts");
}
