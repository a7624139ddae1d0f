/* The method of kernels/contract.c. The skeleton's lanes run along its columns, which may be the
 * plan's columns or its rows. */
#ifndef PB_CPU_COMPILE_CONTRACT_H
#define PB_CPU_COMPILE_CONTRACT_H

#include "select/candidates.h"
#include "select/operand.h"

enum {
    PB_CPU_LONG_DEPTH = 16384 /* past which the blocks of a sum are summed apart */
};

/* A contraction, one way round. */
typedef struct pb_cpu_contraction {
    pb_matrix left, right;
    int64_t width;         /* of a vector of sums */
    bool left_is_in_place; /* else it is copied, a tile at a time, as one run */
    bool right_is_packed;  /* when compiling; else each task packs what it needs */
    pb_type panel_type;    /* of the right operand, once packed */
} pb_cpu_contraction;

pb_cpu_contraction pb_cpu_arrange(pb_schedule *schedule, const pb_plan *plan,
                                  int64_t right_operand);

/* Whether its panels are of the kind that kernels/tile.h reads with PAIRS_VECTORS. */
bool pb_cpu_pairs_vectors(const pb_cpu_contraction *way);

/* Packs the right operand as [matrix, panel, depth, column], and passes that as `right`. */
void pb_cpu_write_panels(pb_kernel *kernel, const pb_cpu_contraction *way, int64_t tile_columns);

/* Offers the method of kernels/matvec.c, if it suits. Packed weights get panels of so many vectors.
 */
bool pb_cpu_propose_matvec(pb_candidates *list, const pb_cpu_contraction *way,
                           int64_t panel_vectors);

/* Its settings are a pb_cpu_tiling. */
extern const pb_method pb_cpu_tiles_method;

#endif
