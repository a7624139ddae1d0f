#include "runtime/process_state.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/file.h"
#include "platform/process.h"

int32_t count_files(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return -1;
    }
    int32_t count = -2; /* "." and ".." */
    while (readdir(listing)) {
        count++;
    }
    closedir(listing);
    return count;
}

int32_t count_descriptors(void) {
    return count_files("/proc/self/fd");
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_tree(void *path) {
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(path);
}

const char *make_test_folder(pb_arena *arena) {
    char *path;
    pb_raise_if(arena, pb_temporary_folder_make(&path));
    pb_defer(arena, remove_tree, path);
    return path;
}

pb_buffer read_test_file(pb_arena *arena, const char *path) {
    pb_buffer contents;
    pb_raise_if(arena, pb_file_read(path, &contents));
    pb_adopt(arena, contents.data);
    return contents;
}

void write_test_file(const char *path, const void *data, size_t size) {
    assert_ok(pb_file_replace(path, &(pb_bytes){data, size}, 1, false));
}

void assert_in_child(bool (*body)(void *data), void *data) {
    enum {
        PATIENCE_SECONDS = 60
    };
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        _exit(body(data) ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}
