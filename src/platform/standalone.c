#include "platform/standalone.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/folder.h"

static char temporary_folder[PATH_MAX]; /* a copy, since a signal may come after the arena's end */

bool pb_standard_error_is_terminal(void) {
    return isatty(STDERR_FILENO);
}

/* The parent must still see that a signal ended the process. */
static void end_by_signal(int number) {
    pb_folder_remove(temporary_folder);
    signal(number, SIG_DFL);
    raise(number);
}

void pb_confine_temporary_files(pb_arena *arena) {
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};
    snprintf(temporary_folder, sizeof temporary_folder, "%s", pb_temporary_folder(arena));
    if (setenv("TMPDIR", temporary_folder, true) != 0) {
        pb_raise(arena, pb_out_of_memory());
    }
    struct sigaction action = {.sa_handler = end_by_signal};
    sigfillset(&action.sa_mask);
    for (int32_t i = 0; i < PB_COUNT(endings); i++) {
        struct sigaction inherited;
        sigaction(endings[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) { /* as under nohup */
            sigaction(endings[i], &action, NULL);
        }
    }
}
