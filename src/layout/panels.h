/* How a CPU holds quantised weights: in panels of the target's `panel_columns`, so that a vector
 * has the same place of neighbouring columns. Products and look-ups read the same copy.
 *
 * Codes keep their own number of bits, in one or two planes, which have their low and their high
 * bits. A plane is u32 [panel][word][column]. A word holds consecutive codes of its column, in
 * *quads*: a quad has a code in each of the four bytes, as dot-product instructions take them, and
 * the next quad has the bits above those. Scales, zeros and offsets are [panel][group][column].
 *
 * The first call for a matrix adds the nodes that pack it. Columns past its last are zeros. */
#ifndef PB_LAYOUT_PANELS_H
#define PB_LAYOUT_PANELS_H

#include "plan/schedule.h"

enum {
    PB_QUAD = 4,
};

/* 1, 2, 4 or 8; or 0, if it has no such plane. */
int32_t pb_plane_bits(const pb_format_info *format, int32_t plane);

pb_storage pb_plane_storage(pb_schedule *schedule, const pb_dequantization *matrix, int32_t plane);

/* As a u32. `point` is a depth and a column. */
pb_term pb_panel_code(pb_schedule *schedule, const pb_dequantization *matrix, pb_tuple point);

/* An element of any matrix of weights, which is stored in panels of `type`. */
pb_term pb_panel_element(pb_schedule *schedule, pb_value matrix, pb_type type, pb_tuple point);

#endif
