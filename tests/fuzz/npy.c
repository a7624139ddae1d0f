/* The command's reader of .npy files. It ends the process on an error, so the linker sends its
 * exit here. */
#include "cli/npy.h"

#include <setjmp.h>

#include "cli/support.h"
#include "fuzzing.h"

static jmp_buf ending;
static bool is_reading;

_Noreturn void __real_exit(int status);
_Noreturn void __wrap_exit(int status);

void __wrap_exit(int status) {
    if (is_reading) {
        longjmp(ending, 1);
    }
    __real_exit(status);
}

static void read_array(void *path) {
    read_npy(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    is_reading = true;
    if (setjmp(ending) == 0) {
        require(pb_try(&command_arena, read_array, (void *)as_file(data, size)));
        finish();
    }
    is_reading = false;
    return 0;
}
