/* The CPU's selectors, which backend.c lists in order. Each offers candidates for a plan, as
 * select/candidates.h describes. */
#ifndef PB_CPU_COMPILE_SELECTORS_H
#define PB_CPU_COMPILE_SELECTORS_H

#include "select/candidates.h"

bool pb_cpu_propose_stencil(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_serial(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_map(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_extreme(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_reduction(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_scan(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_scatter(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_sort(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_descent(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_suppression(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_fourier(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_factor(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_solve(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_attention(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_grouped(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_planar(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_codes(pb_candidates *list, const pb_plan *plan);

/* These two compete. Their costs are relative to the best direct way, which costs 1. */
bool pb_cpu_propose_winograd(pb_candidates *list, const pb_plan *plan);
bool pb_cpu_propose_contraction(pb_candidates *list, const pb_plan *plan);

/* Offers a reduction in pieces, if it would have only `parallel_items` things to share among
 * threads and that is too few. `lane_axis` is the inner axis that lanes would run along, or -1. */
bool pb_cpu_propose_split(pb_candidates *list, const pb_plan *plan, double parallel_items,
                          int64_t lane_axis);

/* For a method that expands: adds the launches of a map that makes these stores, if there are any.
 */
void pb_cpu_select_map(pb_selection *selection, const char *label, pb_axes axes,
                       pb_store_vector stores);

/* Offers a reduction down many long lines of `columns` in bands of a few, each of which is then
 * read along its lines. */
bool pb_cpu_propose_bands(pb_candidates *list, const pb_plan *plan, const pb_axes *columns);

/* As pb_target has it. */
bool pb_cpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth);

#endif
