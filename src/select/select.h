/* Selection turns one plan into launches, each a plan with the configuration that runs it. It takes
 * the cheapest candidate, unless the tuner wants another. */
#ifndef PB_SELECT_SELECT_H
#define PB_SELECT_SELECT_H

#include "select/candidates.h"
#include "select/tuning.h"

typedef struct pb_choice {
    pb_plan plan;
    pb_configuration configuration;
    const pb_method *part_of; /* the outermost method that expanded to it, or NULL */
} pb_choice;

/* Start one as `pb_selection selection = {schedule, preference}`. */
struct pb_selection {
    pb_schedule *schedule;
    pb_preference *preference; /* or NULL */
    PB_VECTOR(pb_choice) launches;
};

/* Adds the launches that carry out a plan. */
void pb_select(pb_selection *selection, const pb_plan *plan);

/* The same in two steps, for a method that offers the candidates for one of its parts itself. */
pb_candidates pb_no_candidates(const pb_selection *selection);
void pb_select_among(pb_selection *selection, const pb_candidates *list);

/* Adds one launch of the method's `emit`. The plan and the settings are copied. */
void pb_add_launch(pb_selection *selection, const pb_method *method, const pb_plan *plan,
                   const void *settings);

#endif
