/* Where the bytes of an artifact or of weights come from. A file is read, not mapped, so one that
 * is cut meanwhile gives an error and not a signal. */
#ifndef PB_PLATFORM_SOURCE_H
#define PB_PLATFORM_SOURCE_H

#include "base/vector.h"

typedef struct pb_source {
    int descriptor;
    const char *memory; /* NULL for a file */
    uint64_t size;
} pb_source;

/* The file stays open until the arena is released. A pipe is read to its end at once. */
const pb_source *pb_source_open(pb_arena *arena, const char *path);

/* The contents are not copied. */
const pb_source *pb_source_in_memory(pb_arena *arena, pb_bytes contents);

/* Reads a range that lies within the source's size. */
pb_error *pb_source_read(const pb_source *source, uint64_t offset, void *to, size_t size);

#endif
