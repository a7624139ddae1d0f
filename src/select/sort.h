/* What all back ends' methods for sort plans share. A method of several launches is a chain of sort
 * plans, each of which stores keys and their positions for the next to load. */
#ifndef PB_SELECT_SORT_H
#define PB_SELECT_SORT_H

#include "select/select.h"

/* A sort plan's given values. */
enum {
    PB_GIVEN_POSITION,
    PB_GIVEN_KEY
};

typedef struct pb_sort {
    pb_index rows, length;
    pb_index first, count; /* the window */
    pb_term key;           /* operand 0 in the narrowest type that orders it, which is no bool */
    pb_type key_type;
    pb_type position_type; /* holds any position, and any count of a row's elements */
    bool has_positions;    /* whether any store needs them */
} pb_sort;

pb_sort pb_sort_of(pb_schedule *schedule, const pb_plan *plan);

/* Whether anything sorts before the window, and after it. */
bool pb_sort_drops_first(pb_index_pool *indices, const pb_sort *sort);
bool pb_sort_drops_last(pb_index_pool *indices, const pb_sort *sort);

/* Whether selecting the window pays, before sorting it: where it is up to half of a row of this
 * length, or where its size is read from data, which says nothing of what is typical. */
bool pb_sort_is_selection(pb_index_pool *indices, const pb_sort *sort, int64_t length);

/* From the nearer end of a row to the window's far edge, at the typical sizes. Where that grows
 * with a symbolic length, it is the most that it can be. */
int64_t pb_sort_distance_from_end(pb_index_pool *indices, const pb_sort *sort);

/* Each of these gives the plan of one launch, and makes *plan the one that goes on from there. */

/* A pass of a radix sort, whose digits are bytes. That of the last digit is *plan itself. */
pb_plan pb_sort_digit_step(pb_schedule *schedule, pb_plan *plan, int64_t digit);

/* It keeps only the window, in the order in which those elements came. */
pb_plan pb_sort_selection_step(pb_schedule *schedule, pb_plan *plan);

/* A round of a tournament: of each piece of a row, it so keeps the elements that could be in the
 * window. There are at most pb_sort_distance_from_end of them. */
pb_plan pb_sort_tournament_step(pb_schedule *schedule, pb_plan *plan, int64_t piece);

/* For a method that reads the keys several times. Unless they lie along the rows already, this adds
 * a map that stores them so, and has *plan load them. */
void pb_sort_store_keys(pb_selection *selection, pb_plan *plan);

/* The plan where `condition` is not negative. Elsewhere it has no rows. */
pb_plan pb_sort_where(pb_schedule *schedule, const pb_plan *plan, pb_index condition);

#endif
