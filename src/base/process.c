/* A child's input and output are files in memory, not pipes. So neither side ever blocks on the
 * other, nothing raises SIGPIPE, and a fork on another thread cannot hold the output open. */
#include "base/process.h"

#include <dirent.h>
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

#include "base/file.h"

/* The child starts with default signal handling, whatever the host has: a compiler driver that
 * inherited an ignored SIGCHLD could not wait for its own children. */
static int spawn_with(const char *const *arguments, const posix_spawn_file_actions_t *actions,
                      pid_t *child) {
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure) {
        return failure;
    }
    sigset_t signals;
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    failure =
        posix_spawn(child, arguments[0], actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

/* 0, or the number of the error. */
static int spawn(const char *const *arguments, int input, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) {
        return failure;
    }
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO && !failure; stream++) {
        int source = stream == STDIN_FILENO ? input : output;
        failure = posix_spawn_file_actions_adddup2(&actions, source, stream);
    }
    if (!failure) {
        failure = spawn_with(arguments, &actions, child);
    }
    posix_spawn_file_actions_destroy(&actions);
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

static pb_error *run_on(const pb_command *command, int input, int output, pb_outcome *outcome) {
    const char *program = command->arguments[0];
    fcntl(output, F_SETFL, O_APPEND); /* its own children may write at the same time */
    pid_t child = 0;
    int failure = spawn(command->arguments, input, output, &child);
    if (failure == ENOMEM || failure == EAGAIN) {
        return pb_error_from_errno(failure, "cannot start '%s'", program);
    }
    if (failure) {
        char buffer[128];
        return pb_error_new(PB_UNAVAILABLE, "cannot start '%s': %s", program,
                            strerror_r(failure, buffer, sizeof buffer));
    }
    await(child, command->product, outcome);

    pb_buffer text;
    lseek(output, 0, SEEK_SET);
    PB_RETURN_IF_ERROR(pb_descriptor_read(output, "the output of a program", &text));
    outcome->output = text.data;
    return NULL;
}

pb_error *pb_process_run(const pb_command *command, pb_outcome *outcome) {
    *outcome = (pb_outcome){0};
    int input;
    int output;
    PB_RETURN_IF_ERROR(pb_memory_file_make("pb-input", command->input, &input));
    pb_error *error = pb_memory_file_make("pb-output", (pb_bytes){0}, &output);
    if (!error) {
        error = run_on(command, input, output, outcome);
        close(output);
    }
    close(input);
    return error;
}

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

pb_error *pb_process_find(const char *name, char **path) {
    *path = NULL;
    const char *folders = getenv("PATH");
    if (!folders) {
        folders = "/usr/local/bin:/usr/bin:/bin";
    }
    size_t size = strlen(folders) + strlen("./") + strlen(name) + 1;
    char *candidate = malloc(size);
    if (!candidate) {
        return pb_out_of_memory();
    }
    snprintf(candidate, size, "%s", name);
    bool is_path = strchr(name, '/') != NULL;
    bool found = is_path && is_program(candidate);
    while (folders && !is_path && !found) {
        int length = (int)strcspn(folders, ":");
        snprintf(candidate, size, "%.*s%s/%s", length, folders, length ? "" : ".", name);
        found = is_program(candidate);
        folders = folders[length] ? folders + length + 1 : NULL;
    }
    if (found) {
        *path = candidate;
    } else {
        free(candidate);
    }
    return NULL;
}

pb_error *pb_temporary_folder_make(char **path) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) {
        parent = "/tmp";
    }
    *path = pb_path_join(parent, "pb-XXXXXX");
    if (!*path) {
        return pb_out_of_memory();
    }
    if (mkdtemp(*path)) {
        return NULL;
    }
    pb_error *error = pb_error_from_errno(
        errno, "cannot make a temporary folder in '%s' (set TMPDIR to use another)", parent);
    free(*path);
    *path = NULL;
    return error;
}

void pb_temporary_folder_remove(void *path) {
    if (!path) {
        return;
    }
    DIR *folder = opendir(path);
    if (folder) {
        for (struct dirent *entry; (entry = readdir(folder));) {
            unlinkat(dirfd(folder), entry->d_name, 0);
        }
        closedir(folder);
    }
    rmdir(path);
    free(path);
}
