/* Counts the skeletons and hooks that graphs reach, to show what a run of random graphs has tested.
 */
#ifndef PB_TESTS_CONFORMANCE_COVERAGE_H
#define PB_TESTS_CONFORMANCE_COVERAGE_H

#include "conformance/trial.h"

/* Starts from zero. Processes that are forked later add to the same counts. */
void start_coverage(pb_arena *arena);

/* Schedules the trial's graph for its target, as pb_compile does, and counts its plans. */
void count_coverage(pb_arena *arena, const trial *test);

/* Prints the counts that are not zero. */
void finish_coverage(void);

#endif
