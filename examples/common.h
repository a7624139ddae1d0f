/* What the larger examples share. Each of these ends the program, with a message, if it fails. */
#ifndef PB_EXAMPLES_COMMON_H
#define PB_EXAMPLES_COMMON_H

#include <pb.h>

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline void require(pb_error *error) {
    if (error) {
        die("%s", pb_error_message(error));
    }
}

/* Zeroed. */
void *allocate(size_t count, size_t size);

/* The contents are followed by a terminator. The caller frees them. */
pb_buffer read_file(const char *path);

void write_file(const char *path, const void *data, size_t size);

#endif
