/* What code generation yields: launches that still name storages, and the sources behind them. */
#ifndef PB_CODEGEN_LAUNCH_H
#define PB_CODEGEN_LAUNCH_H

#include "select/select.h"

typedef enum pb_use {
    PB_READS = 1,
    PB_WRITES = 2,
} pb_use;

typedef struct pb_launch_argument {
    pb_argument_kind kind;
    const char *name;
    pb_storage storage; /* a pointer's or tensor map's */
    pb_index offset;    /* a tensor map's, in elements */
    pb_use use;
    pb_index_vector values; /* an integer, or a recipe */
} pb_launch_argument;

typedef PB_VECTOR(pb_launch_argument) pb_launch_argument_vector;

typedef struct pb_launch {
    const pb_choice *choice;
    int32_t kernel;
    pb_index tasks;
    pb_launch_argument_vector arguments;
} pb_launch;

typedef struct pb_kernel_source {
    const char *symbol;
    const char *text;
    const char *label; /* of its first launch */
    pb_kernel_traits traits;
} pb_kernel_source;

typedef PB_VECTOR(pb_kernel_source) pb_kernel_source_vector;

/* One target's, across its entry points. A zeroed one is empty. */
typedef struct pb_emitted {
    pb_kernel_source_vector kernels, microkernels; /* all different */
    pb_map kernel_numbers;                         /* by symbol */
    PB_VECTOR(pb_launch) launches;
    int32_t first_fault; /* the target's number for the current schedule's fault 0 */
    int64_t counter_bytes;
    pb_map stored_counters; /* by symbol: the storage that kernels read it from, if any */
    pb_text scratch;
} pb_emitted;

#endif
