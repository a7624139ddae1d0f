/* The ways in which a back end can carry out a plan.
 *
 * A back end has methods, such as "transpose" or "winograd". A configuration is a method with
 * values for its settings, such as a tile's sides. It is plain data: the tuner stores it as text,
 * and
 * `--dump` prints it. The back end's selectors look at a plan and at the machine, and offer
 * configurations. That changes neither the plan nor the graph, and generates nothing. */
#ifndef PB_SELECT_CANDIDATES_H
#define PB_SELECT_CANDIDATES_H

#include "plan/schedule.h"

typedef struct pb_selection pb_selection;
typedef struct pb_kernel pb_kernel;

/* Declares a method's settings, as a struct of integers whose names can be printed. */
#define PB_SETTINGS(type, ...)                                                                     \
    typedef struct type {                                                                          \
        int64_t __VA_ARGS__;                                                                       \
    } type; /* NOLINT(bugprone-macro-parentheses) */                                               \
    static const char type##_names[] = #__VA_ARGS__

/* For a pb_method. */
#define PB_WITH_SETTINGS(type) .setting_names = type##_names, .settings_size = sizeof(type)

typedef struct pb_method {
    const char *name;
    const char *setting_names; /* with ", " between them */
    size_t settings_size;

    /* Of candidates that agree in so many leading settings, only the cheapest is kept, so that the
     * tuner tries different things. */
    int32_t distinguishing;

    /* For a method of several launches: adds them, with the calls of select.h. It may add nodes
     * that depend only on weights to the graph. NULL for one launch, of `emit`. */
    void (*expand)(pb_selection *selection, const pb_plan *plan, const void *settings);

    /* Writes one kernel's source. What there is to choose, the settings have chosen. */
    void (*emit)(pb_kernel *kernel, const void *settings);
} pb_method;

typedef struct pb_configuration {
    const pb_method *method;
    const void *settings;
} pb_configuration;

typedef struct pb_candidate {
    const pb_plan *plan; /* the one that was asked about, or one that has the same effect */
    pb_configuration configuration;
    double cost; /* in a unit that the plan's candidates share; 0 where there is no estimate */
} pb_candidate;

/* Start one as `pb_candidates list = {schedule, most}`. */
typedef struct pb_candidates {
    pb_schedule *schedule;
    int32_t most;                 /* that are wanted */
    PB_VECTOR(pb_candidate) best; /* cheapest first; of equals, the first that was offered */
} pb_candidates;

/* A back end's selectors are asked in order, until one gives true. */
typedef struct pb_selector {
    pb_plan_kind kind; /* of the plans that it is asked about */
    bool (*propose)(pb_candidates *list, const pb_plan *plan);
} pb_selector;

/* Has the target's selectors offer their candidates. A selector may call it too, for a plan of its
 * own making. It gives true, for that selector to return. */
bool pb_propose(pb_candidates *list, const pb_plan *plan);

/* The settings are copied, and the plan must last. It gives true, for a selector to return. */
bool pb_offer(pb_candidates *list, const pb_method *method, const pb_plan *plan,
              const void *settings, double cost);

/* Such as "tiles rows=64 columns=32". Settings that are 0 are left out. */
const char *pb_configuration_format(pb_arena *arena, pb_configuration configuration);

#endif
