/* The cluster of blocks that is running. Each of its threads is a fiber, which runs until it must
 * wait. Nothing here is called outside a launch. */
#ifndef PB_EMULATOR_CLUSTER_H
#define PB_EMULATOR_CLUSTER_H

#include "emulator/fiber.h"
#include "emulator/work.h"

#define DECLARE_INSTRUCTION(result, name, ...) result emulate_##name(__VA_ARGS__);
EMULATED_INSTRUCTIONS(DECLARE_INSTRUCTION)

enum {
    WARP_SIZE = 32, /* NVIDIA's, and the least */
    MOST_LANES = 64,
    MOST_THREADS = 1024,
    MOST_BLOCKS = 8,
    NAMED_BARRIERS = 16,
    SHARED_ALIGNMENT = 1024, /* and the address at which a block's shared memory starts */
};

/* A list whose memory is kept from one launch to the next. */
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }
#define APPEND(list, ...)                                                                          \
    do {                                                                                           \
        if ((list).count == (list).capacity) {                                                     \
            (list).capacity = 2 * (list).capacity + 8;                                             \
            (list).items = grow((list).items, (list).count * sizeof *(list).items,                 \
                                (list).capacity * sizeof *(list).items);                           \
        }                                                                                          \
        (list).items[(list).count++] = __VA_ARGS__;                                                \
    } while (0)

typedef struct async_copy {
    void *to;
    const void *from; /* NULL for zeros */
    int bytes, group;
} async_copy;

typedef struct async_product {
    emulated_product product;
    int group;
} async_product;

typedef struct thread {
    fiber fiber;
    struct block *block;
    struct warp *warp;
    int id;
    bool has_returned;
    const char *waits_at; /* for the report of a deadlock */
    struct thread *next;  /* that waits at the same gate */

    void *operands;         /* of its warp's instruction; NULL unless it has arrived there */
    const void *awaited;    /* a barrier in shared memory */
    int cluster_generation; /* of the cluster's barrier, at its arrival */
    LIST(async_copy) copies;
    LIST(async_product) products;
    int copy_groups, product_groups;
} thread;

/* A place where threads wait. */
typedef struct gate {
    int arrived;
    thread *waiting;
} gate;

/* Carries out an instruction for a whole warp. A lane that has returned has NULL operands. */
typedef void (*warp_instruction)(void *const *operands);

typedef struct warp {
    thread *lanes;
    int live;
    gate gate;
    warp_instruction instruction;
} warp;

typedef struct block {
    int id[3];
    int rank;
    int live;
    bool has_waited; /* for its predecessors */
    guarded shared;
    gate barriers[NAMED_BARRIERS];
    warp warps[MOST_THREADS / WARP_SIZE];
    thread threads[MOST_THREADS];
} block;

typedef struct cluster {
    block *blocks[MOST_BLOCKS];
    int size;
    int warp_size;
    emulated_family family;
    int live;
    thread *running;
    gate barrier;
    int generation;
    bool is_held; /* its predecessors have not ended */
    gate predecessors;
    bool has_decided; /* the launch has set a conditional node's handle */
    gate mbarriers;
} cluster;

extern cluster active;

/* ---- cluster.c ---- */

/* Runs the blocks whose ids and shared memory are set in `active`. Gives a status. */
int run_cluster(const launch *request, const void *parameter);

/* Ends the launch with a failure that names the running thread. */
_Noreturn void fail_launch(const char *format, ...) __attribute__((format(printf, 1, 2)));

void wait_at(gate *place, const char *name);
void open_gate(gate *place);
void make_ready(thread *woken);

/* The running thread's part in an instruction of its whole warp. */
void join_warp(warp_instruction instruction, void *operands, const char *name);

/* The bytes at a shared address, in any block that has not ended. */
unsigned char *shared_bytes(unsigned address, size_t size);

/* Where a swizzle of this span, in bytes, puts an address: its 16-byte piece is moved by the low
 * bits of its 128-byte line. */
static inline unsigned swizzled(unsigned address, unsigned span) {
    return span ? address ^ (address >> 3 & (span - 16)) : address;
}

/* ---- warp.c ---- */

void require_whole_warp(void *const *operands);

enum {
    DEEPEST = 32 /* product of one instruction */
};

int elements_in_word(emulated_type type);

/* Element i of a fragment of the left operand, side 0, or of the right one. */
float element_of(emulated_type type, int side, const unsigned *words, int i);

/* Sums of bytes are 32-bit integers, and the others floats. */
void add_to_sum(emulated_type type, void *sums, int i, float more);

/* Puts one lane's part of a left fragment, 16 rows of `depth`, in its place. */
void unpack_left(emulated_type type, int depth, int lane, const unsigned *words,
                 float left[16][DEEPEST]);

/* ---- copies.c ---- */

/* Lands one bulk copy. False if none is in flight. */
bool land_bulk_copy(void);
void forget_bulk_copies(void);

#endif
