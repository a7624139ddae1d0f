/* Bringing an artifact's sections into memory. */
#ifndef PB_SERIALIZE_SECTIONS_H
#define PB_SERIALIZE_SECTIONS_H

#include "platform/source.h"
#include "serialize/format.h"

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
