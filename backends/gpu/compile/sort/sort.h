/* What the GPU's methods for sort plans share. */
#ifndef PB_GPU_COMPILE_SORT_SORT_H
#define PB_GPU_COMPILE_SORT_SORT_H

#include "codegen/sort.h"

enum {
    PB_GPU_RADIX = 256, /* the values of a digit, which is one byte of a key */
};

/* The lengths that a plan's rows can have when it runs. */
typedef struct pb_gpu_lengths {
    int64_t shortest, typical, longest;
} pb_gpu_lengths;

/* Each offers its method, for a plan whose rows are no longer than it allows. */
enum {
    PB_GPU_LONGEST_NETWORK = 512, /* 16 entries for each of 32 threads */
};
bool pb_gpu_offer_network(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths);
bool pb_gpu_offer_radix_sort(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths);
bool pb_gpu_offer_selection(pb_candidates *list, const pb_plan *plan, pb_gpu_lengths lengths);

/* The longest rows that those last two take in one block's registers. */
int64_t pb_gpu_longest_block_sort(const pb_sort *sort);
int64_t pb_gpu_longest_block_selection(const pb_sort *sort);

/* ---- The counts that launches pass on, as gpu/kernels/sort/tile.cuh lays them out ---- */

typedef struct pb_gpu_counts {
    int64_t tile, histograms;
} pb_gpu_counts;

/* Makes room for them the plan's one storage. */
void pb_gpu_add_counts(pb_schedule *schedule, pb_plan *plan, pb_gpu_counts counts, int64_t passes);

/* Adds the launch that sums those of one pass, if the tiles can be too many for each to do that. */
void pb_gpu_scan_counts(pb_selection *selection, const pb_plan *plan, pb_gpu_counts counts,
                        int64_t pass);

/* Gives a kernel its pointer to them, and their constants. */
void pb_gpu_define_counts(pb_kernel *kernel, pb_gpu_counts counts, pb_use use);

/* An emitter's last call, for a skeleton that includes that file. A row has `tiles` blocks. */
typedef struct pb_gpu_sort_block {
    int64_t threads, items, shared_bytes;
    int64_t registers; /* that each thread should need */
} pb_gpu_sort_block;

void pb_gpu_finish_tiles(pb_kernel *kernel, const char *skeleton, pb_index tiles,
                         pb_gpu_sort_block block);

#endif
