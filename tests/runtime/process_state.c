#include "runtime/process_state.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/file.h"
#include "platform/folder.h"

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

const char *make_test_folder(pb_arena *arena) {
    return pb_temporary_folder(arena);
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
