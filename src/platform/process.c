/* A child's input and output are files in memory, not pipes. So neither side ever blocks on the
 * other, nothing raises SIGPIPE, and a fork on another thread cannot hold the output open. */
#include "platform/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/descriptor.h"

/* Gives 0, or the number of the error. The child starts with default signal handling, whatever the
 * host has: a compiler driver that inherited an ignored SIGCHLD could not wait for its children. */
static int spawn(const char *const *arguments, int input, int output, pid_t *child) {
    posix_spawnattr_t attributes = {0};
    posix_spawn_file_actions_t actions = {0};
    int failure = posix_spawnattr_init(&attributes);
    failure = failure ? failure : posix_spawn_file_actions_init(&actions);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && !failure; stream++) {
        int source = stream == STDIN_FILENO ? input : output;
        failure = posix_spawn_file_actions_adddup2(&actions, source, stream);
    }
    if (!failure) {
        sigset_t signals;
        sigfillset(&signals);
        posix_spawnattr_setsigdefault(&attributes, &signals);
        sigemptyset(&signals);
        posix_spawnattr_setsigmask(&attributes, &signals);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
        failure = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments,
                              environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static void await(pid_t child, const char *product, pb_outcome *outcome) {
    int status = 0;
    pid_t ended;
    do {
        ended = waitpid(child, &status, 0);
    } while (ended < 0 && errno == EINTR);

    char *ending = outcome->ending;
    if (ended < 0) {
        outcome->succeeded = !product || access(product, F_OK) == 0;
        snprintf(ending, sizeof outcome->ending, outcome->succeeded ? "ended" : "gave no result");
    } else if (WIFEXITED(status)) {
        outcome->succeeded = WEXITSTATUS(status) == 0;
        snprintf(ending, sizeof outcome->ending, "exited with status %d", WEXITSTATUS(status));
    } else {
        snprintf(ending, sizeof outcome->ending, "was killed by signal %d", WTERMSIG(status));
    }
}

pb_outcome pb_process_run(pb_arena *arena, const pb_command *command) {
    pb_arena *running = pb_inner_arena(arena);
    int input = pb_memory_file(running, "pb-input", command->input);
    int output = pb_memory_file(running, "pb-output", (pb_bytes){0});
    fcntl(output, F_SETFL, O_APPEND); /* its own children may write at the same time */
    const char *program = command->arguments[0];
    pid_t child = 0;
    int failure = spawn(command->arguments, input, output, &child);
    if (failure == ENOMEM || failure == EAGAIN) {
        pb_raise(arena, pb_error_from_errno(failure, "cannot start '%s'", program));
    }
    if (failure) {
        pb_fail(arena, PB_UNAVAILABLE, "cannot start '%s': %s", program, strerror(failure));
    }
    pb_outcome outcome = {0};
    await(child, command->product, &outcome);
    lseek(output, 0, SEEK_SET);
    outcome.output = pb_descriptor_copy(arena, output, "the output of a program").data;
    pb_arena_release(running);
    return outcome;
}

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *pb_process_find(pb_arena *arena, const char *name) {
    if (strchr(name, '/')) {
        return is_program(name) ? pb_duplicate_string(arena, name) : NULL;
    }
    const char *chosen = getenv("PATH");
    char *folders = pb_duplicate_string(arena, chosen ? chosen : "/usr/local/bin:/usr/bin:/bin");
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        const char *path = pb_format(arena, "%s/%s", *folder ? folder : ".", name);
        if (is_program(path)) {
            return path;
        }
    }
    return NULL;
}

const char *pb_environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}
