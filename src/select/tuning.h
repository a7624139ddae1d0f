/* What the tuner and a compilation tell each other about the plans of one target. */
#ifndef PB_SELECT_TUNING_H
#define PB_SELECT_TUNING_H

#include "base/vector.h"

enum {
    PB_TUNED_CANDIDATES = 6
};

/* The tuner's say in one plan. It applies to the first choice that has several candidates. */
typedef struct pb_preference {
    pb_arena *arena;
    const char *wanted;              /* a configuration, as text; or NULL for the cheapest */
    PB_VECTOR(const char *) offered; /* filled by the first selection, cheapest first */
} pb_preference;

typedef struct pb_tuned_plan {
    pb_preference preference;
    int32_t entry, first_step, end_step; /* where its launches went, the last time */
} pb_tuned_plan;

/* Plans are numbered across entry points, in the order of generation. */
typedef struct pb_tuning {
    pb_arena *arena;
    PB_VECTOR(pb_tuned_plan) plans;
    int32_t next; /* the plan that is generated next */
} pb_tuning;

#endif
