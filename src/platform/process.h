/* Running other programs, such as the C compiler. No shell is involved, so arguments stay text.
 * Any number of threads may call these at once. */
#ifndef PB_PLATFORM_PROCESS_H
#define PB_PLATFORM_PROCESS_H

#include <stdbool.h>

#include "base/error.h"

typedef struct pb_command {
    const char *const *arguments; /* ends with NULL; the first is the path of the program */
    pb_bytes input;               /* its standard input */

    /* A file that it makes only when it succeeds, or NULL. A host that ignores SIGCHLD, or reaps
     * every child, takes the exit status away; then this file alone tells success from failure. */
    const char *product;
} pb_command;

typedef struct pb_outcome {
    bool succeeded;
    char ending[48]; /* for messages: "exited with status 1" */
    char *output;    /* its standard output and error, terminated. The caller frees it */
} pb_outcome;

/* Runs a program to its end. An error means that it could not be run (PB_UNAVAILABLE if the program
 * is at fault), and leaves nothing to free. */
pb_error *pb_process_run(const pb_command *command, pb_outcome *outcome);

/* The path, from malloc, of the program that a shell would start for `name`: a name with a slash is
 * a path already. *path is NULL if there is no such program. */
pb_error *pb_process_find(const char *name, char **path);

/* A new folder under $TMPDIR or /tmp that only this user can enter. The first call in a process
 * also removes those that killed processes left there more than a day ago. */
pb_error *pb_temporary_folder_make(char **path);

/* Removes that folder with the files in it, and frees its path. It suits pb_defer. */
void pb_temporary_folder_remove(void *path);

/* Removes it from a signal handler, while it may be in use. */
void pb_temporary_folder_abandon(const char *path);

#endif
