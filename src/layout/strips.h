/* How a GPU holds quantised weights: in strips of PB_STRIP columns, as its matrix units take them.
 * Products and look-ups read the same codes. Every array is of u16 *units*.
 *
 * The low plane is [strip][step][column][unit], with PB_STRIP units to a column. Field f of unit u
 * is the code at depth f * PB_STRIP + u of the step, so one shift and mask of a step gives a whole
 * fragment. Codes of 5 and 6 bits have their low 4 bits there, and the rest in the high plane,
 * [strip][step][high bits][column % 8][unit % 8]. The units at one column and place of that have a
 * field for each of [column / 8][unit / 8][f], in order.
 *
 * The groups, for products of a 16-bit float, are [strip][group][number][column % 8][column / 8].
 * Their numbers are of that type: the scale; unless the zero point is one constant, minus the sum
 * of that and the codes' bias; and the offset, if there is one.
 *
 * The first call for a matrix adds the nodes that pack it. Past its edges all is zero. */
#ifndef PB_LAYOUT_STRIPS_H
#define PB_LAYOUT_STRIPS_H

#include "plan/schedule.h"

enum {
    PB_STRIP = 16
};

typedef struct pb_strip_layout {
    int32_t low_bits, high_bits; /* of a code */
    int32_t step_depth;
    int32_t group_numbers;
    bool has_zeros; /* among those. Otherwise all are `zero` */
    double zero;
} pb_strip_layout;

pb_strip_layout pb_strip_layout_of(const pb_graph *graph, const pb_dequantization *matrix);

pb_storage pb_strip_low_plane(pb_schedule *schedule, const pb_dequantization *matrix);
pb_storage pb_strip_high_plane(pb_schedule *schedule, const pb_dequantization *matrix);
pb_storage pb_strip_groups(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type);

/* What a code gains when a kernel puts it in the fraction of a float, under a fixed exponent. */
int64_t pb_strip_bias(const pb_strip_layout *layout, pb_type type);

/* As an i32. `point` is a depth and a column. */
pb_term pb_strip_code(pb_schedule *schedule, const pb_dequantization *matrix, pb_tuple point);

/* A weight of a 16-bit type, from the groups of that type. */
pb_term pb_strip_weight(pb_schedule *schedule, const pb_dequantization *matrix, pb_type type,
                        pb_tuple point);

#endif
