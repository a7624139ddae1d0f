/* The layout of a .pbart file, which docs/format.md specifies: a header, the manifest, and the
 * sections. Each is padded with zeros to a multiple of PB_ALIGNMENT, and its CRC-32 covers that
 * padding. Numbers are little-endian, like every supported machine. */
#ifndef PB_SERIALIZE_FORMAT_H
#define PB_SERIALIZE_FORMAT_H

#include "base/file_kind.h"
#include "base/vector.h"

enum {
    PB_FORMAT_VERSION = 1
};

/* The size, and the places of `magic`, `version` and `checksum`, are the same in every version. */
typedef struct pb_header {
    char magic[8]; /* PB_MAGIC */
    uint32_t version;
    uint32_t manifest_checksum;
    uint64_t manifest_size; /* without its padding */
    uint64_t file_size;
    uint8_t reserved[28];
    uint32_t checksum; /* of all that comes before it */
} pb_header;

_Static_assert(sizeof(pb_header) == PB_ALIGNMENT, "the header needs no padding");

typedef enum pb_section_kind {
    PB_SECTION_CODE,    /* deflated */
    PB_SECTION_WEIGHTS, /* as they are in memory */
    PB_SECTION_ABSENT,  /* a constant that is made when weights are bound: only its size */
} pb_section_kind;

typedef struct pb_section {
    pb_section_kind kind;
    int64_t offset; /* from the end of the manifest's padding */
    int64_t stored_size;
    int64_t size; /* when unpacked */
    int64_t checksum;
    const void *data; /* not in the manifest: the stored bytes, and after loading the unpacked */
} pb_section;

typedef PB_VECTOR(pb_section) pb_section_vector;

static inline uint64_t pb_padded(uint64_t size) {
    return (size + PB_ALIGNMENT - 1) / PB_ALIGNMENT * PB_ALIGNMENT;
}

#endif
