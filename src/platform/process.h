/* The environment, and running other programs, such as the C compiler. No shell is involved, so
 * arguments stay text. Any number of threads may call these at once. */
#ifndef PB_PLATFORM_PROCESS_H
#define PB_PLATFORM_PROCESS_H

#include "base/arena.h"

typedef struct pb_command {
    const char *const *arguments; /* ends with NULL; the first is the path of the program */
    pb_bytes input;               /* its standard input */

    /* A file that it makes only when it succeeds, or NULL. A host that ignores SIGCHLD, or reaps
     * every child, takes the exit status away; then this file alone tells success from failure. */
    const char *product;
} pb_command;

typedef struct pb_outcome {
    bool succeeded;
    char ending[48];    /* for messages: "exited with status 1" */
    const char *output; /* its standard output and error, in the arena */
} pb_outcome;

/* Runs a program to its end. It fails only if that cannot be run: with PB_UNAVAILABLE, if the
 * program is at fault. */
pb_outcome pb_process_run(pb_arena *arena, const pb_command *command);

/* The path of the program that a shell would start for `name`, or NULL. A name with a slash is a
 * path already. */
const char *pb_process_find(pb_arena *arena, const char *name);

/* A variable's value. NULL if it is unset or empty, and in a privileged process. */
const char *pb_environment(const char *name);

#endif
