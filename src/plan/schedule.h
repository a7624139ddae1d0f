/* The schedule of one entry point for one target: where each stored value lives, and the kernel
 * plans and control steps that compute them, in order. */
#ifndef PB_PLAN_SCHEDULE_H
#define PB_PLAN_SCHEDULE_H

#include "plan/plan.h"
#include "plan/target.h"
#include "runtime/program.h"

/* A tensor of `shape` whose elements are a node's, once that is reshaped to `source_shape`. The
 * subscripts are in the tensor's own coordinates. Outside the guard it is zero. */
typedef struct pb_rearrangement {
    pb_tuple source_shape, shape, subscripts;
    pb_guard guard;
} pb_rearrangement;

/* A run of elements. It starts at a multiple of PB_DEVICE_ALIGNMENT on a GPU. */
typedef struct pb_storage_info {
    pb_region region;
    int32_t number; /* of an input, output or variable; for counters, their offset in bytes */
    pb_type type;
    pb_index size;     /* in elements */
    pb_value constant; /* in PB_REGION_CONSTANT: the node whose elements these are */
    const pb_rearrangement *rearrangement; /* of that node, or NULL */

    pb_storage aliased; /* unless none, this is its bytes as another type, and is only read */

    /* It has no region, but is one value's lines in a line buffer, in each task's own memory. An
     * offset is a line's start plus a column of the whole value, of which a task holds a strip. */
    bool is_line_buffer;

    /* Of a concatenation: no two steps write the same element, and none reads before all have. */
    bool is_assembled;
} pb_storage_info;

/* A step of the program, before it has code and addresses. */
typedef struct pb_action {
    pb_step_kind kind;
    const char *label;
    const pb_plan *plan; /* launch */
    pb_storage from, to;
    pb_index value;     /* as in pb_step; a copy takes all of `from` */
    pb_index symbol;    /* read, loop, repeat */
    int32_t lengths[2]; /* in actions */

    /* Of a repeat. These live from its start, even if nothing writes them before. */
    pb_storage_vector carried;
} pb_action;

typedef PB_VECTOR(pb_action) pb_action_vector;

typedef struct pb_schedule {
    pb_arena *arena;
    pb_graph *graph; /* a method that expands may add nodes that depend only on weights */
    pb_index_pool *indices;
    const pb_target *target;
    pb_term_pool terms;
    PB_VECTOR(pb_storage_info) storages; /* place 0 is unused: it is PB_NO_STORAGE */
    pb_action_vector actions;
    pb_storage status;
    PB_VECTOR(const char *) faults;
    pb_map constant_storages;
} pb_schedule;

/* Has each point of a map plan stand for several neighbours, where they share enough terms. The
 * plan must not load what it stores, since a few points may be done twice. */
void pb_tile_stencil(pb_schedule *schedule, pb_plan *plan);

/* Whether a map plan does its work in clearly fewer instructions than another does. */
bool pb_stencil_is_cheaper(pb_schedule *schedule, const pb_plan *plan, const pb_plan *other);

pb_storage pb_storage_add(pb_schedule *schedule, pb_storage_info info);

/* Workspace for `size` elements. It lives from its first use to its last. */
pb_storage pb_storage_temporary(pb_schedule *schedule, pb_type type, pb_index size);

/* The row-major elements of a node that depends only on weights, cast to `type`. They are computed
 * once, by the prepare entry point, if a kernel uses them. */
pb_storage pb_storage_constant(pb_schedule *schedule, pb_value value, pb_type type);

/* The same in another order. This only describes it, and adds nothing to the graph. */
pb_storage pb_storage_rearranged(pb_schedule *schedule, pb_value value, pb_type type,
                                 const pb_rearrangement *rearrangement);

/* The node whose row-major elements a constant holds. It is added to the graph if need be. */
pb_value pb_storage_node(pb_schedule *schedule, pb_storage storage);

/* ---- How much a plan does, as profiles report it ---- */

/* Multiplications and additions for a contraction, and one for each element otherwise. */
pb_index pb_plan_operations(pb_schedule *schedule, const pb_plan *plan);

/* The least that it must move: each element that it loads or stores, once. */
pb_index pb_plan_bytes(pb_schedule *schedule, const pb_plan *plan);

/* ---- As text, for dumps ---- */

extern const char *const pb_step_kind_names[];

void pb_schedule_print(pb_text *text, pb_schedule *schedule);

/* By its region, such as "input0" or "temporary5". */
const char *pb_storage_name(const pb_schedule *schedule, pb_storage storage);

/* A label as a line comment, with nothing in it that could end or continue the line. */
const char *pb_as_comment(pb_arena *arena, const char *label);

#endif
