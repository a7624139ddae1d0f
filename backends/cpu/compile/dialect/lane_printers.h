/* The CPU's own ways to print what varies by lane, for a hook that has the kernel's width. Each is
 * as pb_dialect's `print_lanes` or `join_stores`, and dialect.c asks them in turn. */
#ifndef PB_CPU_COMPILE_DIALECT_LANE_PRINTERS_H
#define PB_CPU_COMPILE_DIALECT_LANE_PRINTERS_H

#include "codegen/print/printer.h"

/* gathers.c. The subscripts' lanes are i32, though their term is an i64. */
bool pb_cpu_print_subscripts(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_gather(pb_printer *state, pb_term term, pb_local *result);

/* strides.c */
bool pb_cpu_print_strided_load(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_straightened_load(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_tail_load(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_tail_store(pb_printer *state, const pb_store *store);
int32_t pb_cpu_print_strided_stores(pb_printer *state, const pb_store *stores, int32_t count);

/* positions.c */
bool pb_cpu_print_count(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_masked_load(pb_printer *state, pb_term term, pb_local *result);
bool pb_cpu_print_narrowed(pb_printer *state, pb_term term, pb_local *result);

#endif
