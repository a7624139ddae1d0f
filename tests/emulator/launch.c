/* A launch: checking it against the GPU's limits, and running its clusters one at a time, in a
 * shuffled order. Meanwhile the host's fault signals become failures of the launch. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/cluster.h"
#include "emulator/tensor_map.h"

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP, SIGFPE};
enum {
    FAULT_SIGNAL_COUNT = sizeof fault_signals / sizeof *fault_signals
};
static struct sigaction outer_handlers[FAULT_SIGNAL_COUNT];
static pthread_t launcher;

/* A parameter's fields have no types here, but no size is as large as the host's addresses. */
static bool looks_like_address(uint64_t word) {
    return word >> 36 != 0 && word >> 48 == 0;
}

static int check_pointers(const launch *request) {
    size_t size = request->kernel->entry->parameter_bytes;
    for (size_t offset = 0; offset + sizeof(void *) <= size; offset += sizeof(void *)) {
        const void *field;
        memcpy(&field, request->parameter + offset, sizeof field);
        if ((uintptr_t)field == TENSOR_MAP_MAGIC) {
            offset += sizeof(tensor_map) - sizeof field;
            continue;
        }
        REQUIRE(!was_freed(field), LAUNCH_FAILED, "%s is given memory that has been freed",
                request->kernel->entry->name);
        REQUIRE(!looks_like_address((uintptr_t)field) || is_device_memory(field, 0), LAUNCH_FAILED,
                "the pointer at byte %zu of the parameter of %s is not to device memory", offset,
                request->kernel->entry->name);
    }
    return 0;
}

int check_launch(const launch *request) {
    const unsigned *grid = request->geometry.grid;
    const unsigned *threads = request->geometry.block;
    REQUIRE(grid[0] >= 1 && grid[0] <= INT32_MAX && grid[1] >= 1 && grid[1] <= UINT16_MAX &&
                grid[2] >= 1 && grid[2] <= UINT16_MAX,
            INVALID_VALUE, "a grid cannot be %u x %u x %u", grid[0], grid[1], grid[2]);
    REQUIRE(threads[0] >= 1 && threads[0] <= MOST_THREADS && threads[1] == 1 && threads[2] == 1,
            INVALID_VALUE, "a block cannot have %u threads", threads[0]);
    REQUIRE((uint64_t)grid[0] * threads[0] <= device_chip().most_threads, INVALID_VALUE,
            "a grid cannot have %u blocks of %u threads", grid[0], threads[0]);
    REQUIRE(request->geometry.shared_bytes <= (unsigned)request->kernel->shared_limit,
            INVALID_VALUE, "a launch has more shared memory than its kernel was allowed");
    REQUIRE(request->kernel->entry->parameter_bytes <= PARAMETER_LIMIT, INVALID_VALUE,
            "a kernel's parameter is larger than %d bytes", PARAMETER_LIMIT);
    REQUIRE(request->cluster >= 1 && request->cluster <= MOST_BLOCKS &&
                grid[0] % (unsigned)request->cluster == 0,
            INVALID_VALUE, "%u blocks make no clusters of %d", grid[0], request->cluster);
    REQUIRE(device_chip().capability >= 90 || (request->cluster == 1 && !request->is_early),
            INVALID_VALUE, "clusters and early starts need sm_90");
    return 0;
}

static void restore_handlers(void) {
    for (int i = 0; i < FAULT_SIGNAL_COUNT; i++) {
        sigaction(fault_signals[i], &outer_handlers[i], NULL);
    }
}

static void on_fault(int number, siginfo_t *details, void *context) {
    (void)context;
    if (!pthread_equal(pthread_self(), launcher)) {
        restore_handlers(); /* the fault happens again, and goes to its rightful handler */
        return;
    }
    if (number == SIGFPE) {
        fail_launch("an integer division overflows, or is by zero");
    }
    if (number == SIGILL || number == SIGTRAP) {
        fail_launch("an access is misaligned, or a subscript is outside its array");
    }
    if (active.is_held && is_device_memory(details->si_addr, 1)) {
        fail_launch("it uses memory other than weights before waiting for its predecessors");
    }
    fail_launch("a stray access, at %p", details->si_addr);
}

/* The handler leaves by a switch of fibers, so the signal must not be blocked while it runs. */
static void install_handlers(void) {
    struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    launcher = pthread_self();
    for (int i = 0; i < FAULT_SIGNAL_COUNT; i++) {
        sigaction(fault_signals[i], &handler, &outer_handlers[i]);
    }
}

static uint64_t common_divisor(uint64_t a, uint64_t b) {
    while (b != 0) {
        uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* Steps through the clusters by a random stride that has no factor in common with their count.
 * Only the first is held back from memory, since that takes system calls. */
static int run_clusters(const launch *request, const void *parameter) {
    const unsigned *grid = request->geometry.grid;
    uint64_t count = (uint64_t)grid[0] / (unsigned)request->cluster * grid[1] * grid[2];
    uint64_t position = random_below(UINT32_MAX) % count;
    uint64_t stride = 1 + random_below(UINT32_MAX) % count;
    while (common_divisor(stride, count) != 1) {
        stride++;
    }
    int status = 0;
    for (uint64_t i = 0; status == 0 && i < count; i++, position = (position + stride) % count) {
        for (int rank = 0; rank < active.size; rank++) {
            uint64_t flat = position * (unsigned)active.size + (unsigned)rank;
            int *id = active.blocks[rank]->id;
            id[0] = (int)(flat % grid[0]);
            id[1] = (int)(flat / grid[0] % grid[1]);
            id[2] = (int)(flat / grid[0] / grid[1]);
        }
        active.is_held = request->is_early && i == 0;
        if (active.is_held) {
            withhold_device_memory(true);
        }
        status = run_cluster(request, parameter);
        if (active.is_held) {
            withhold_device_memory(false);
        }
    }
    return status;
}

/* A decision is over before its body starts, so that may read the counter before it waits. Which
 * of its pointers that is, the emulator cannot tell. */
static void release_counter(const launch *request) {
    size_t size = request->kernel->entry->parameter_bytes;
    for (size_t offset = 0; offset + sizeof(void *) <= size; offset += sizeof(void *)) {
        const void *field;
        memcpy(&field, request->parameter + offset, sizeof field);
        if (is_device_memory(field, 1)) {
            note_upload(field);
        }
    }
}

int run_launch(const launch *request) {
    static _Alignas(128) unsigned char parameter[PARAMETER_LIMIT];
    memcpy(parameter, request->parameter, request->kernel->entry->parameter_bytes);
    int status = check_pointers(request);
    if (status != 0) {
        return status;
    }

    active.size = request->cluster;
    active.warp_size = device_chip().warp_size;
    active.family = device_chip().family;
    for (int rank = 0; rank < active.size; rank++) {
        active.blocks[rank] = active.blocks[rank] ? active.blocks[rank] : NEW(block);
        active.blocks[rank]->rank = rank;
        active.blocks[rank]->shared = map_guarded(request->geometry.shared_bytes, SHARED_ALIGNMENT);
        if (!active.blocks[rank]->shared.start) {
            abort();
        }
    }
    active.has_decided = false;
    install_handlers();
    status = run_clusters(request, parameter);
    restore_handlers();
    if (active.has_decided) {
        release_counter(request);
    }
    for (int rank = 0; rank < active.size; rank++) {
        unmap_guarded(active.blocks[rank]->shared);
    }
    emulator_counts.kernels_run++;
    REQUIRE(status != 0 || device_margins_are_whole(), LAUNCH_FAILED,
            "%s made a stray store next to an allocation", request->kernel->entry->name);
    return status;
}
