/* Replacing a file, when the process is ended halfway, and on a file system like NFS that has no
 * unnamed files. This program's own open and fsync stand in for the C library's. */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "support/test.h"

static bool lacks_unnamed_files;
static int signal_when_written;
static const char *watched_path;
static bool was_folder_synced_after_renaming;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int open(const char *path, int flags, ...) {
    if (lacks_unnamed_files && (flags & O_TMPFILE) == O_TMPFILE) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return openat(AT_FDCWD, path, flags, DEFFILEMODE);
}

int fsync(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) {
        was_folder_synced_after_renaming = watched_path && access(watched_path, F_OK) == 0;
    } else if (signal_when_written) {
        raise(signal_when_written);
    }
    return (int)syscall(SYS_fsync, descriptor);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    assert_non_null(folder);
    int count = 0;
    while (folder && readdir(folder)) {
        count++;
    }
    if (folder) {
        closedir(folder);
    }
    return count - 2; /* . and .. */
}

/* What the file holds after a process that replaces "old" by "new" gets the signal. */
static const char *after_signal(pb_arena *arena, int number) {
    const char *folder = pb_temporary_folder(arena);
    const char *path = pb_format(arena, "%s/file", folder);
    assert_ok(pb_file_replace(path, &(pb_bytes){"old", 3}, 1, true));
    pid_t child = fork();
    if (child == 0) {
        signal(number, SIG_DFL);
        signal_when_written = number;
        pb_error_free(pb_file_replace(path, &(pb_bytes){"new", 3}, 1, true));
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == number);
    assert_int_equal(count_entries(folder), 1);
    return pb_file_copy(arena, path).data;
}

ARENA_TEST(a_kill_leaves_nothing_beside_the_file) {
    int unnamed = open(pb_temporary_folder(arena), O_WRONLY | O_TMPFILE);
    if (unnamed < 0) {
        print_message("the file system of TMPDIR has no unnamed files\n");
        skip();
    }
    close(unnamed);
    assert_string_equal(after_signal(arena, SIGKILL), "old");
    assert_string_equal(after_signal(arena, SIGINT), "old");
}

ARENA_TEST(an_interruption_waits_for_a_file_that_has_a_name) {
    lacks_unnamed_files = true;
    assert_string_equal(after_signal(arena, SIGINT), "new");
    assert_string_equal(after_signal(arena, SIGTERM), "new");
    lacks_unnamed_files = false;
}

ARENA_TEST(the_rename_is_made_durable) {
    watched_path = pb_format(arena, "%s/file", pb_temporary_folder(arena));
    assert_ok(pb_file_replace(watched_path, &(pb_bytes){"new", 3}, 1, true));
    watched_path = NULL;
    assert_true(was_folder_synced_after_renaming);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_leaves_nothing_beside_the_file),
        cmocka_unit_test(an_interruption_waits_for_a_file_that_has_a_name),
        cmocka_unit_test(the_rename_is_made_durable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
