/* The emulated driver's own parts. One lock covers them all, so one kernel runs at a time. */
#ifndef PB_EMULATOR_DRIVER_H
#define PB_EMULATOR_DRIVER_H

#include <stdbool.h>

#include "cuda/run/symbols.h"
#include "emulator/counts.h"
#include "emulator/interface.h"
#include "gpu/run/calls.h"

/* It exports what pb declares, and what a test needs to capture a stream. */
#pragma GCC visibility push(default)
#define DECLARE_SHARED(field, name) __typeof__(*((pb_gpu_calls *)0)->field) name;
#define DECLARE_OWN(name, version, ...) int name(__VA_ARGS__);
PB_CUDA_SHARED_CALLS(DECLARE_SHARED)
PB_CUDA_OWN_CALLS(DECLARE_OWN)
int cuStreamBeginCapture_v2(void *handle, int mode);
int cuStreamEndCapture(void *handle, void **graph);
extern emulated_counts emulator_counts;
extern bool (*emulator_should_fail)(const char *function); /* a test's, or NULL */
#pragma GCC visibility pop

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    UNSUPPORTED_PTX_VERSION = 222,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

enum {
    POISON = 0xff, /* a NaN in every float type */
    PARAMETER_LIMIT = 4096,
};

/* ---- driver.c ---- */

/* Each opens an exported function, and holds the lock until that returns. */
#define LOCKED __attribute__((cleanup(release_lock), unused)) int held = take_lock()
#define IN_CONTEXT                                                                                 \
    LOCKED;                                                                                        \
    MAY_FAIL;                                                                                      \
    REQUIRE_CONTEXT
#define REQUIRE_CONTEXT                                                                            \
    REQUIRE(current_device() >= 0, INVALID_CONTEXT, "%s needs a current context", __func__)
#define MAY_FAIL REQUIRE(!is_made_to_fail(__func__), OUT_OF_MEMORY, "%s was made to fail", __func__)
bool is_made_to_fail(const char *function);
int take_lock(void);
void release_lock(const int *held);

/* Gives `status`, and makes the message what cuGetErrorString says. */
int refuse(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return refuse(__VA_ARGS__);                                                            \
        }                                                                                          \
    } while (0)

/* For what a real driver does not check. It is counted, since the caller may ignore the status. */
#define ASSUME(condition, ...) REQUIRE((condition) || !++emulator_counts.misuses, __VA_ARGS__)

/* Passes on the failure of a part of a call. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int failure = (call);                                                                      \
        if (failure != 0) {                                                                        \
            return failure;                                                                        \
        }                                                                                          \
    } while (0)

/* The number in an environment variable, after any prefix that ends in an underscore. */
long long setting(const char *variable, long long fallback);
int current_device(void); /* -1 for none */

/* Zeroed memory, resized from `items`. The emulator is a test tool, and aborts without it. */
void *grow(void *items, size_t old_size, size_t new_size);
#define NEW(type) ((type *)grow(NULL, 0, sizeof(type)))

typedef struct loaded_kernel {
    const emulated_entry *entry;
    int shared_limit;
    void *library;
    int descriptor;
} loaded_kernel;

/* ---- nvidia/chip.c or amd/chip.c ---- */

typedef struct chip {
    int capability; /* 90 for sm_90; 0 for AMD's */
    int warp_size;
    int default_shared_bytes, most_shared_bytes; /* of a block, before and after asking for more */
    unsigned long long most_threads;             /* along a grid's first axis */
    emulated_family family;                      /* AMD's, if it has matrix units */
    bool has_rocm_graphs; /* patches leak, and a graph that is destroyed is gone at once */
} chip;

chip device_chip(void);
bool device_runs(const char *architecture);

/* ---- memory.c ---- */

/* Poisoned memory with a guard page on each side. It ends as near the second as it can. */
typedef struct guarded {
    unsigned char *start, *pages;
    size_t size, page_bytes;
} guarded;

guarded map_guarded(size_t size, size_t alignment); /* `start` is NULL on failure */
void unmap_guarded(guarded memory);

/* Whether the bytes near a range, but within its pages, are still poison. */
bool margins_are_whole(guarded memory);
bool device_margins_are_whole(void);

/* Whether the range lies in one allocation. */
bool is_device_memory(const void *address, size_t size);
bool was_freed(const void *address);
size_t device_memory_bytes(void);

/* Until a kernel that starts early has waited, it may only read what the host has uploaded. */
void note_upload(const void *address);
void withhold_device_memory(bool withheld);

/* ---- launch.c ---- */

typedef struct launch {
    const loaded_kernel *kernel;
    pb_cuda_geometry geometry;
    int cluster;
    bool is_early;
    unsigned char *parameter; /* from malloc */
} launch;

int check_launch(const launch *request);
int run_launch(const launch *request);

/* ---- stream.c ---- */

void drain_all_streams(void);

/* Fails, and spoils every capture under way, if this thread may not make the call during them.
 * A call that waits for the whole device is not allowed even in the relaxed mode. */
int check_captures(const char *function, bool waits_for_device);

#endif
