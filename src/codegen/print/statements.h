/* The pieces that terms and stores are printed from: blocks, locals and accesses to memory. */
#ifndef PB_CODEGEN_PRINT_STATEMENTS_H
#define PB_CODEGEN_PRINT_STATEMENTS_H

#include "codegen/print/printer.h"

/* Each that opens a block gives the mark with which to close it. A long loop over the lanes is not
 * unrolled. */
int32_t pb_open_block(pb_printer *state, const char *header);
int32_t pb_open_if(pb_printer *state, pb_guard guard);
void pb_open_else(pb_printer *state, int32_t mark);
void pb_close_block(pb_printer *state, int32_t mark);
int32_t pb_open_loop(pb_printer *state, bool is_long);
int32_t pb_open_lane_loop(pb_printer *state);
void pb_close_lane_loop(pb_printer *state, int32_t mark);

const char *pb_type_source(const pb_printer *state, pb_type type, bool per_lane);

/* As pb_print_local, in the term's own type. */
pb_local pb_declare_term(pb_printer *state, pb_term term, bool per_lane, const char *value);

/* A local as scalar code sees it. */
const char *pb_local_source(const pb_printer *state, pb_local value);

/* Assigns to all lanes of `to`, whether or not `from` varies. */
void pb_print_assignment(pb_printer *state, pb_local to, pb_local from);
pb_local pb_on_all_lanes(pb_printer *state, pb_local value);

bool pb_has_vector_form(const pb_printer *state, pb_scalar_op op, pb_type type,
                        pb_type result_type);
const char *pb_cast_lanes(pb_printer *state, pb_type from, pb_type to, const char *source);

/* Lanes of bools are wider than their bytes in memory. */
pb_type pb_type_in_memory(pb_type type);

/* The arguments that LOAD_LANES and STORE_LANES share, or NULL if the lanes are not neighbours. */
const char *pb_lanes_in_memory(pb_printer *state, pb_storage storage, pb_index offset, pb_use use);

#endif
