/* A double of libcuda: devices, contexts and modules. docs/emulator.md lists the environment
 * variables that say what machine it plays; they are read at each use. */
#include "emulator/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_DEVICES = 8,
    DEEPEST_CONTEXT_STACK = 16,
};

emulated_counts emulator_counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char message[512];
static int context_references[MOST_DEVICES]; /* a context is the address of its count */
static _Thread_local int *context_stack[DEEPEST_CONTEXT_STACK];
static _Thread_local int context_depth;

bool (*emulator_should_fail)(const char *function);

/* What gives something back never fails, or every caller would have to leak. */
bool is_made_to_fail(const char *function) {
    return emulator_should_fail && !strstr(function, "Free") && !strstr(function, "Destroy") &&
           !strstr(function, "Unload") && !strstr(function, "Pop") &&
           emulator_should_fail(function);
}

int take_lock(void) {
    return pthread_mutex_lock(&lock);
}

void release_lock(const int *held) {
    (void)held;
    pthread_mutex_unlock(&lock);
}

int refuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return status;
}

int cuGetErrorString(int status, const char **words) {
    (void)status;
    *words = message;
    return 0;
}

long long setting(const char *variable, long long fallback) {
    const char *value = getenv(variable);
    if (!value) {
        return fallback;
    }
    const char *underscore = strchr(value, '_');
    return strtoll(underscore ? underscore + 1 : value, NULL, 10);
}

void *grow(void *items, size_t old_size, size_t new_size) {
    char *grown = realloc(items, new_size);
    if (!grown) {
        abort();
    }
    memset(grown + old_size, 0, new_size - old_size);
    return grown;
}

/* ---- Devices and contexts ---- */

static int device_count(void) {
    long long count = setting("PB_EMULATOR_DEVICES", 1);
    return count < MOST_DEVICES ? (int)count : MOST_DEVICES;
}

int current_device(void) {
    return context_depth ? (int)(context_stack[context_depth - 1] - context_references) : -1;
}

int cuDriverGetVersion(int *version) {
    *version = (int)setting("PB_EMULATOR_DRIVER", 13000);
    return 0;
}

int cuInit(unsigned flags) {
    REQUIRE(flags == 0, INVALID_VALUE, "cuInit takes no flags");
    REQUIRE(device_count() > 0, PB_CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected");
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = device_count();
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    REQUIRE(ordinal >= 0 && ordinal < device_count(), INVALID_DEVICE, "invalid device ordinal");
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, (size_t)size, "Emulated GPU %d", device);
    return 0;
}

/* The speeds and the cache are those of an H100 SXM, whatever the architecture. */
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    (void)device;
    chip played = device_chip();
    const int answers[][2] = {
        {PB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, played.capability / 10},
        {PB_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, played.capability % 10},
        {PB_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
         (int)setting("PB_EMULATOR_MULTIPROCESSORS", 132)},
        {PB_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2619000},
        {PB_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
        {PB_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
    };
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        if (answers[i][0] == attribute) {
            *value = answers[i][1];
            return 0;
        }
    }
    return refuse(INVALID_VALUE, "device attribute %d is not emulated", attribute);
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    (void)device;
    *bytes = device_memory_bytes();
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    LOCKED;
    MAY_FAIL;
    context_references[device]++;
    emulator_counts.live_objects++;
    *context = &context_references[device];
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    LOCKED;
    REQUIRE(context_references[device] > 0, INVALID_CONTEXT, "the context was not retained");
    context_references[device]--;
    emulator_counts.live_objects--;
    return 0;
}

int cuCtxPushCurrent_v2(void *context) {
    LOCKED;
    REQUIRE(context && *(int *)context > 0, INVALID_CONTEXT, "the context was not retained");
    REQUIRE(context_depth < DEEPEST_CONTEXT_STACK, INVALID_VALUE, "contexts are never popped");
    context_stack[context_depth++] = context;
    emulator_counts.entered_contexts++;
    return 0;
}

int cuCtxPopCurrent_v2(void **context) {
    IN_CONTEXT;
    *context = context_stack[--context_depth];
    emulator_counts.entered_contexts--;
    return 0;
}

/* ---- Modules. Each holds one kernel, so a module and a function are the same thing. ---- */

/* Each module's file stays open while it is loaded: the loader knows a library by its path, and
 * would take a later file with the same descriptor for this one. */
int cuModuleLoadData(void **module, const void *code) {
    IN_CONTEXT;
    emulated_module header;
    memcpy(&header, code, sizeof header);
    REQUIRE(header.magic == EMULATED_MODULE_MAGIC, INVALID_IMAGE,
            "the emulator runs only what its own compiler made");
    REQUIRE(device_runs(header.architecture), NO_BINARY_FOR_GPU,
            "code for %s does not run on this GPU", header.architecture);
    int driver;
    cuDriverGetVersion(&driver);
    REQUIRE(header.compiler_version / 1000 <= driver / 1000, INVALID_IMAGE,
            "the code is of a later major version than the driver");
    REQUIRE(!strstr(header.architecture, "compute_") || header.compiler_version <= driver,
            UNSUPPORTED_PTX_VERSION, "the PTX is of a later version than the driver");

    int descriptor = memfd_create("emulated kernel", MFD_CLOEXEC);
    REQUIRE(descriptor >= 0, OUT_OF_MEMORY, "the emulator cannot make a file for a module");
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    bool written =
        write(descriptor, (const char *)code + sizeof header, header.size) == header.size;
    void *library = written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library) {
        close(descriptor);
        return refuse(INVALID_IMAGE, "%s", written ? dlerror() : "the module cannot be written");
    }
    loaded_kernel *kernel = NEW(loaded_kernel);
    *kernel = (loaded_kernel){dlsym(library, "emulated_kernel"), device_chip().default_shared_bytes,
                              library, descriptor};
    emulator_counts.live_objects++;
    *module = kernel;
    return 0;
}

int cuModuleUnload(void *module) {
    IN_CONTEXT;
    drain_all_streams();
    loaded_kernel *kernel = module;
    dlclose(kernel->library);
    close(kernel->descriptor);
    free(kernel);
    emulator_counts.live_objects--;
    return 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    IN_CONTEXT;
    REQUIRE(strcmp(((loaded_kernel *)module)->entry->name, name) == 0, NOT_FOUND,
            "the module has no kernel %s", name);
    *function = module;
    return 0;
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    IN_CONTEXT;
    REQUIRE(attribute == PB_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE,
            "function attribute %d is not emulated", attribute);
    REQUIRE(value <= device_chip().most_shared_bytes, INVALID_VALUE,
            "%d bytes of shared memory are more than sm_%d has", value, device_chip().capability);
    ((loaded_kernel *)function)->shared_limit = value;
    return 0;
}
