/* What a kernel, compiled for the host, and the emulated driver know of each other. It includes no
 * header, which keeps kernels quick to compile. */
#ifndef PB_EMULATOR_INTERFACE_H
#define PB_EMULATOR_INTERFACE_H

/* In the order of the kernels' `format`. */
typedef enum emulated_type {
    EMULATED_F16,
    EMULATED_BF16,
    EMULATED_TF32,
    EMULATED_E4M3,
    EMULATED_I8,
    EMULATED_U8_BY_I8,
    EMULATED_I8_BY_U8,
} emulated_type;

/* AMD's families that have matrix instructions. */
typedef enum emulated_family {
    EMULATED_CDNA = 1,
    EMULATED_RDNA3,
    EMULATED_RDNA4,
} emulated_family;

/* One thread's part of a warpgroup's product. */
typedef struct emulated_product {
    void *sums;
    int columns;
    emulated_type type;
    int accumulates;
    const unsigned *left_words; /* or null, for `left` */
    unsigned long long left, right;
    int left_transposed, right_transposed;
} emulated_product;

typedef struct emulated_box_load {
    unsigned to, barrier;
    const void *map;
    int rank;
    const int *corner;
    const int *offsets; /* im2col; else null */
    unsigned blocks;    /* a mask of those that receive it; 0 for this one alone */
} emulated_box_load;

/* X(result, name, parameters...). They do what the instructions of the same names do. */
#define EMULATED_INSTRUCTIONS(X)                                                                   \
    X(unsigned, shared_address, const void *pointer)                                               \
    X(void, sync_named, int barrier, int threads, int waits)                                       \
    X(void, sync_warp, void)                                                                       \
    X(unsigned long long, shuffle, unsigned long long value, int lane)                             \
    X(unsigned long long, ballot, int condition)                                                   \
    X(float, widen, emulated_type type, unsigned bits)                                             \
    X(unsigned short, narrow, emulated_type type, float value)                                     \
    X(void, copy_async, void *shared, const void *global, int bytes, int valid)                    \
    X(void, commit_copies, void)                                                                   \
    X(void, wait_for_copies, int pending)                                                          \
    X(void, load_matrices, unsigned *words, const void *row, int count, int transposed)            \
    X(void, mma, emulated_type type, int depth, void *d, const unsigned *a, const unsigned *b)     \
    X(void, amd_multiply, emulated_family family, emulated_type type, int depth, void *d,          \
      const unsigned *a, const unsigned *b)                                                        \
    X(void, wait_for_predecessors, void)                                                           \
    X(void, set_condition, unsigned long long handle, int value)                                   \
    X(void, arrive_cluster, void)                                                                  \
    X(void, wait_cluster, void)                                                                    \
    X(void *, cluster_shared, const void *own, int rank)                                           \
    X(void, barrier_init, unsigned barrier, int arrivals)                                          \
    X(void, barrier_arrive, unsigned barrier, int expected_bytes)                                  \
    X(void, barrier_wait, unsigned barrier, int parity)                                            \
    X(void, load_box, const emulated_box_load *load)                                               \
    X(void, store_remote, unsigned to, const void *bytes, int size, unsigned barrier)              \
    X(void, wgmma, const emulated_product *product)                                                \
    X(void, wgmma_commit, void)                                                                    \
    X(void, wgmma_wait, int pending)

/* The running thread's place, and its instructions. */
#define EMULATED_FIELD(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct emulated_machine {
    int thread;
    const int *block, *grid;
    unsigned char *shared;
    EMULATED_INSTRUCTIONS(EMULATED_FIELD)
} emulated_machine;

/* A shared address holds its block's rank in the cluster from this bit up. */
enum {
    EMULATED_RANK_SHIFT = 24
};

/* Each module exports one, as `emulated_kernel`. */
typedef struct emulated_entry {
    const char *name;
    unsigned parameter_bytes;
    void (*run)(const emulated_machine *machine, const void *parameter);
} emulated_entry;

/* A module is this header, and then a shared object. */
typedef struct emulated_module {
    unsigned magic;
    char architecture[16]; /* as its compiler was told */
    int compiler_version;  /* NVRTC's, in the driver's numbering; 0 for hiprtc */
    unsigned size;
} emulated_module;

enum {
    EMULATED_MODULE_MAGIC = 0x756d6570
};

#endif
