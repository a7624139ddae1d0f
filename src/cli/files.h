/* The command's files. It declares each input, and then each output, before the work starts. */
#ifndef PB_CLI_FILES_H
#define PB_CLI_FILES_H

#include "support.h"

/* `role` is for messages: "an input". An output must be writable, and no other declared file. */
void declare_input(const char *path, const char *role);
void declare_weights(const char *path); /* a file, or an index with all its shards */
void declare_output(const char *path, const char *role);

bool file_exists(const char *path);

/* A pipe or a terminal, which can be read only once. */
bool is_stream(const char *path);

/* The contents are followed by a terminator. A stream gives the same each time. */
pb_bytes read_file(const char *path);

/* After a failure or a kill, an existing file is whole. */
void replace_file(const char *path, const pb_bytes *pieces, size_t count);

/* Makes any missing parents too. */
void make_folder(const char *path);

#endif
