/* Turns elements of the graph's values into the terms of one kernel. */
#ifndef PB_FUSE_LOWERING_H
#define PB_FUSE_LOWERING_H

#include "fuse/fuse.h"

/* A value whose last few lines are in a line buffer. Each pair is for its rows, then its columns.
 */
typedef struct pb_buffered_value {
    pb_value value;
    pb_storage storage;
    int32_t axes[2];     /* of the value */
    pb_index origins[2]; /* its subscripts along those, where the buffer's coordinates are 0 */
    int64_t line_count;
} pb_buffered_value;

typedef PB_VECTOR(pb_buffered_value) pb_buffered_vector;

/* Start one with the fields up to `group`. Terms, faults and constants are added to `schedule`. */
typedef struct pb_lowering {
    pb_schedule *schedule;
    const pb_fusion_input *input;
    const pb_rounding *roundings; /* by value */
    const pb_materialization *stored;
    const pb_group *group;

    pb_index fast_variable;      /* the axis that the kernel's tensors run along; may be none */
    pb_buffered_vector buffered; /* these are loaded from their line buffers */

    pb_map known;               /* terms, by element */
    pb_map faults;              /* their numbers, by message */
    pb_element_vector elements; /* that the kernel computes at run time, views included */
} pb_lowering;

/* A lowering of the same kernel that starts afresh, and loads these values. */
pb_lowering pb_lowering_with_buffers(const pb_lowering *lowering, pb_buffered_vector buffered);

/* Where the element at `point` lies in the value's storage. */
pb_index pb_buffered_offset(const pb_schedule *schedule, const pb_buffered_value *buffered,
                            const pb_tuple *point);

/* The element at `point`, in the type that arithmetic on it is done in. */
pb_term pb_lower(pb_lowering *lowering, pb_value value, const pb_tuple *point);

/* The same, loaded from that place. */
pb_term pb_lower_load(pb_lowering *lowering, pb_placement placement, const pb_tuple *point);

/* A contraction's operand, in `type`. */
pb_operand pb_lower_operand(pb_lowering *lowering, pb_value contraction, int32_t side, pb_type type,
                            const pb_tuple *point);

/* Says that an element is this term; or that a member is, at its own point, this term or the
 * skeleton's given value `number`. */
void pb_lower_element_as(pb_lowering *lowering, pb_element element, pb_term term);
void pb_lower_as(pb_lowering *lowering, pb_value value, pb_term term);
void pb_lower_as_given(pb_lowering *lowering, pb_value value, int32_t number);

/* The element of the data that a gather reads, or a scatter writes, for this point of its result or
 * its updates. An index that is out of range gives a gather 0, and a scatter the extent. */
pb_tuple pb_lower_indices(pb_lowering *lowering, const pb_node *node, const pb_tuple *point);

/* Deals the axes of a scatter's updates, which go to `target`, to the plan's `rows` if no updates
 * meet along them, or only equal ones as `agreeing` says, and otherwise to its `inner`. */
void pb_span_updates(pb_term_pool *terms, const pb_axes *all, uint32_t agreeing,
                     const pb_tuple *target, pb_plan *plan);

/* Whether those rows alone decide a subscript of the target. */
bool pb_follows_rows(pb_term_pool *terms, const pb_plan *plan, pb_index subscript);

/* Gives `plan` line buffers for the intermediate values of its stencil, and returns those values,
 * which its stores are to load. `recomputing` has lowered it, and it is not yet normalised. */
pb_buffered_vector pb_add_line_buffers(pb_lowering *recomputing, pb_plan *plan);

/* Gives the plan of an attention group all but its stores, which can then be lowered. */
void pb_lower_attention(pb_lowering *lowering, pb_plan *plan);

/* Sets an attention's `visible` and `visible_score`, by which its kernel skips hidden keys. */
void pb_find_masks(pb_term_pool *terms, pb_plan *plan);

#endif
