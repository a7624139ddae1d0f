/* A driver or NVRTC that is missing, old or without a GPU gives an error with the way out, and
 * works once that is mended. Each is opened once in a process, so the order here matters. */
#include <stdlib.h>

#include "cuda/compile/nvrtc.h"
#include "runtime/device.h"
#include "support/emulator.h"
#include "support/test.h"

static void the_driver_says_what_is_wrong(void **state) {
    (void)state;
    int32_t count;
    setenv("PB_CUDA_LIBRARY", PB_BINARY_DIR "/no such library", 1);
    assert_fails(pb_cuda_driver.count_devices(&count), PB_UNAVAILABLE, "set PB_CUDA_LIBRARY");
    setenv("PB_CUDA_LIBRARY", "libm.so.6", 1);
    assert_fails(pb_cuda_driver.count_devices(&count), PB_UNAVAILABLE, "has no cuDriverGetVersion");

    use_emulator("sm_86");
    setenv("PB_EMULATOR_DRIVER", "11080", 1);
    assert_fails(pb_cuda_driver.count_devices(&count), PB_UNAVAILABLE, "supports CUDA 11.8");
    setenv("PB_EMULATOR_DRIVER", "12020", 1);
    setenv("PB_EMULATOR_DEVICES", "0", 1);
    assert_fails(pb_cuda_driver.count_devices(&count), PB_UNAVAILABLE, "CUDA_VISIBLE_DEVICES");

    setenv("PB_EMULATOR_DEVICES", "2", 1);
    assert_ok(pb_cuda_driver.count_devices(&count));
    assert_int_equal(count, 2);
    pb_device_info info;
    assert_ok(pb_cuda_driver.describe(1, &info));
    assert_string_equal(info.architecture, "sm_86");
    assert_int_equal(info.driver_version, 12020);
    assert_fails(pb_cuda_driver.describe(2, &info), PB_UNAVAILABLE, "no GPU 2");
}

static void nvrtc_says_what_is_wrong(void **state) {
    (void)state;
    pb_nvrtc_identity identity;
    setenv("PB_NVRTC_LIBRARY", PB_BINARY_DIR "/no such library", 1);
    assert_fails(pb_nvrtc_identify("sm_86", &identity), PB_UNAVAILABLE,
                 "cannot open PB_NVRTC_LIBRARY");
    setenv("PB_NVRTC_LIBRARY", "libm.so.6", 1);
    assert_fails(pb_nvrtc_identify("sm_86", &identity), PB_UNAVAILABLE, "needs NVRTC 12 or 13");

    use_emulator("sm_86");
    pb_buffer code;
    assert_fails(pb_nvrtc_compile("", "sm_11", &code, NULL), PB_UNSUPPORTED,
                 "cannot compile for sm_11");
    assert_fails(pb_nvrtc_compile("int x = missing;", "sm_86", &code, NULL), PB_INTERNAL,
                 "missing");
    assert_null(code.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_says_what_is_wrong),
        cmocka_unit_test(nvrtc_says_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
