/* What a model says of itself, such as its labels or its sampling rate. pb only hands it on, from a
 * graph to its program and artifact. */
#ifndef PB_BASE_METADATA_H
#define PB_BASE_METADATA_H

#include "base/vector.h"

typedef struct pb_metadata_entry {
    const char *key, *value;
} pb_metadata_entry;

typedef PB_VECTOR(pb_metadata_entry) pb_metadata;

/* NULL if there is none. */
pb_metadata_entry *pb_metadata_find(pb_metadata metadata, const char *key);

/* Adds or replaces an entry, with copies of the strings. */
void pb_metadata_set(pb_arena *arena, pb_metadata *metadata, const char *key, const char *value);

/* Adds the member "metadata" to the description of a graph or a program, unless it is empty. */
struct pb_json;
void pb_metadata_describe(const struct pb_json *description, pb_metadata metadata);

#endif
