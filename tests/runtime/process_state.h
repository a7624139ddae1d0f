/* What the test's own process holds, and a folder for its files. */
#ifndef PB_TESTS_RUNTIME_PROCESS_STATE_H
#define PB_TESTS_RUNTIME_PROCESS_STATE_H

#include "support/test.h"

int32_t count_files(const char *folder);
int32_t count_descriptors(void);

/* A new folder, which is removed with all that is in it when the arena is released. */
const char *make_test_folder(pb_arena *arena);

/* A file's contents, in the arena. */
pb_buffer read_test_file(pb_arena *arena, const char *path);
void write_test_file(const char *path, const void *data, size_t size);

/* Calls `body` in a forked child, and asserts that it gives true. */
void assert_in_child(bool (*body)(void *data), void *data);

#endif
