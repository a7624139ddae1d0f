/* The selectors that serve every GPU. Each offers candidates for a plan, as select/candidates.h
 * describes, and docs/gpu.md explains their methods. */
#ifndef PB_GPU_COMPILE_SELECTORS_H
#define PB_GPU_COMPILE_SELECTORS_H

#include "select/candidates.h"

bool pb_gpu_propose_serial(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_transpose(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_map(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_extreme(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_planar(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_windows(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_reduction(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_scan(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_prologue_first(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_scattered_results(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_scatter(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_packed_dot(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_contraction(pb_candidates *list, const pb_plan *plan); /* costs are cycles */
bool pb_gpu_propose_gates(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_recurrence(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_attention(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_sort(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_descent(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_suppression(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_fourier(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_factor(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_solve(pb_candidates *list, const pb_plan *plan);
bool pb_gpu_propose_custom(pb_candidates *list, const pb_plan *plan);

/* The end of a vendor's table of selectors, after any of its own. */
/* clang-format off */
#define PB_GPU_SELECTORS                                                                               \
    {PB_PLAN_MAP, pb_gpu_propose_serial},                                                      \
    {PB_PLAN_MAP, pb_gpu_propose_transpose},                                                   \
    {PB_PLAN_MAP, pb_gpu_propose_map},                                                         \
    {PB_PLAN_REDUCE, pb_gpu_propose_extreme},                                                  \
    {PB_PLAN_REDUCE, pb_gpu_propose_planar},                                                   \
    {PB_PLAN_REDUCE, pb_gpu_propose_windows},                                                  \
    {PB_PLAN_REDUCE, pb_gpu_propose_reduction},                                                \
    {PB_PLAN_SCAN, pb_gpu_propose_scan},                                                       \
    {PB_PLAN_CONTRACT, pb_gpu_propose_prologue_first},                                         \
    {PB_PLAN_CONTRACT, pb_gpu_propose_planar},                                                 \
    {PB_PLAN_CONTRACT, pb_gpu_propose_scattered_results},                                      \
    {PB_PLAN_SCATTER, pb_gpu_propose_scatter},                                                 \
    {PB_PLAN_CONTRACT, pb_gpu_propose_packed_dot},                                             \
    {PB_PLAN_CONTRACT, pb_gpu_propose_contraction},                                            \
    {PB_PLAN_GATES, pb_gpu_propose_prologue_first},                                            \
    {PB_PLAN_GATES, pb_gpu_propose_gates},                                                     \
    {PB_PLAN_RECURRENCE, pb_gpu_propose_recurrence},                                           \
    {PB_PLAN_ATTENTION, pb_gpu_propose_attention},                                             \
    {PB_PLAN_SUPPRESS, pb_gpu_propose_suppression},                                            \
    {PB_PLAN_SORT, pb_gpu_propose_sort},                                                       \
    {PB_PLAN_DESCEND, pb_gpu_propose_descent},                                                     \
    {PB_PLAN_FOURIER, pb_gpu_propose_fourier},                                                 \
    {PB_PLAN_FACTOR, pb_gpu_propose_factor},                                                   \
    {PB_PLAN_SOLVE, pb_gpu_propose_solve},                                                     \
    {PB_PLAN_CUSTOM, pb_gpu_propose_custom},                                                   \
    {0}
/* clang-format on */

/* Whether a contraction is too thin to fill a tile. */
bool pb_gpu_is_thin(pb_schedule *schedule, const pb_plan *plan);

/* As pb_target has them. */
int64_t pb_gpu_most_recurrent_rows(const pb_target *target, pb_type type, int64_t gates,
                                   int64_t units);
bool pb_gpu_fuses_attention(const pb_target *target, pb_type type, int64_t depth,
                            int64_t value_depth);

#endif
