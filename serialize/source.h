/* Where an artifact's bytes come from, and bringing its sections into memory. */
#ifndef PB_SERIALIZE_SOURCE_H
#define PB_SERIALIZE_SOURCE_H

#include "serialize/format.h"

/* An open file, or memory. */
typedef struct pb_source {
    int descriptor;
    const char *memory; /* NULL for a file */
    uint64_t size;
} pb_source;

/* Reads a range that lies within the source's size. */
pb_error *pb_source_read(const pb_source *source, uint64_t offset, void *to, size_t size);

typedef struct pb_fetch {
    const pb_source *source;
    uint64_t start;    /* of the first section */
    char *destination; /* with room for all the sections; NULL to use the source's memory */
    bool checks_weights;
    int32_t threads;
} pb_fetch;

/* Reads and checks the sections, whose ranges must be valid, and sets each one's `data`. */
void pb_sections_fetch(pb_arena *scratch, const pb_fetch *fetch, pb_section_vector sections);

#endif
