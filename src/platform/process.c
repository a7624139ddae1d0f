/* A child's input and output are files in memory, not pipes. So neither side ever blocks on the
 * other, nothing raises SIGPIPE, and a fork on another thread cannot hold the output open. */
#include "platform/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "platform/file.h"

#define TEMPORARY_PREFIX "pb-temporary-"

enum {
    ABANDONED_SECONDS = 24 * 3600, /* no compiler takes so long over one file */
    REMOVAL_ATTEMPTS = 100,
};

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

/* Only system calls, so that a signal handler may use it. Links are removed, never followed. */
static void remove_tree(int parent, const char *name) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) {
        return;
    }
    _Alignas(struct dirent64) char listing[4 * sizeof(struct dirent64)];
    for (long size; (size = syscall(SYS_getdents64, folder, listing, sizeof listing)) > 0;) {
        const struct dirent64 *entry;
        for (long offset = 0; offset < size; offset += entry->d_reclen) {
            entry = (const struct dirent64 *)(listing + offset);
            bool is_child = strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
            if (is_child && unlinkat(folder, entry->d_name, 0) != 0) {
                remove_tree(folder, entry->d_name);
            }
        }
    }
    close(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

/* A process that is killed cannot remove its folders, so a later one does. */
static void remove_abandoned_folders(const char *parent) {
    DIR *folder = opendir(parent);
    if (!folder) {
        return;
    }
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (fnmatch(TEMPORARY_PREFIX "??????", entry->d_name, 0) == 0 &&
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            status.st_uid == geteuid() && time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
            remove_tree(dirfd(folder), entry->d_name);
        }
    }
    closedir(folder);
}

pb_error *pb_temporary_folder_make(char **path) {
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent) {
        parent = "/tmp";
    }
    static atomic_flag has_looked = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_looked)) {
        remove_abandoned_folders(parent);
    }
    *path = pb_path_join(parent, TEMPORARY_PREFIX "XXXXXX");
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

/* Other threads and their compilers may still be adding files, until the folder is gone. */
void pb_temporary_folder_abandon(const char *path) {
    for (int attempt = 0; attempt < REMOVAL_ATTEMPTS && access(path, F_OK) == 0; attempt++) {
        remove_tree(AT_FDCWD, path);
    }
}

void pb_temporary_folder_remove(void *path) {
    if (path) {
        remove_tree(AT_FDCWD, path);
        free(path);
    }
}
