/* The time of each launch, as pb_profile lists them. */
#ifndef PB_CLI_PROFILE_H
#define PB_CLI_PROFILE_H

#include "description.h"
#include "session.h"

/* Each launch's time is its median over several runs. */
cJSON *measure_launches(const session *s);

void print_launches(const cJSON *launches);

/* For chrome://tracing and Perfetto. The launches are laid end to end. */
void write_trace(const char *path, const cJSON *launches);

/* Sorts the values. */
double median(double *values, size_t count);

#endif
