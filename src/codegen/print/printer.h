/* A hook while it is being printed, for a dialect that prints some of its terms or stores itself.
 * Terms and indices here are in the hook's own variables. */
#ifndef PB_CODEGEN_PRINT_PRINTER_H
#define PB_CODEGEN_PRINT_PRINTER_H

#include "codegen/print/lanes.h"
#include "codegen/source.h"

/* A term that is in scope. */
struct pb_local {
    pb_term term;
    const char *name;
    bool per_lane;
};

struct pb_printer {
    pb_kernel *kernel;
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;
    const pb_hook *hook;
    pb_lanes lanes;

    /* The rest is for this folder alone. */
    PB_VECTOR(pb_local) scope;
    pb_term root; /* the outermost that is being printed in this branch, if any */
    int32_t depth;
    int32_t name_count;
    bool in_lane_loop;
};

void pb_print_line(pb_printer *state, const char *format, ...) PB_PRINTF(2, 3);

/* Declares a variable for a term. `value` is NULL if it is assigned later. */
pb_local pb_print_local(pb_printer *state, pb_term term, pb_type held, bool per_lane,
                        const char *value);

/* They print the statements that bring a term, or all that it needs, into scope. */
pb_local pb_print_term(pb_printer *state, pb_term term);
void pb_print_dependencies(pb_printer *state, pb_term term);

/* Each gives an expression, after printing any statements that it needs: for an index, for an
 * element of a storage, and for a term on all lanes, even if it is uniform. */
const char *pb_index_source(pb_printer *state, pb_index index);
const char *pb_guard_source(pb_printer *state, pb_guard guard);
const char *pb_element_source(pb_printer *state, pb_storage storage, pb_index offset, pb_use use);
const char *pb_vector_source(pb_printer *state, pb_term term);

/* Whether the hook itself writes this storage, so that it is not read-only memory. */
bool pb_hook_writes(const pb_printer *state, pb_storage storage);

#endif
