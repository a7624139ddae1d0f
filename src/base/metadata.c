#include "base/metadata.h"

#include <string.h>

#include "base/json.h"

pb_metadata_entry *pb_metadata_find(pb_metadata metadata, const char *key) {
    PB_EACH (entry, metadata) {
        if (strcmp(entry->key, key) == 0) {
            return entry;
        }
    }
    return NULL;
}

void pb_metadata_set(pb_arena *arena, pb_metadata *metadata, const char *key, const char *value) {
    if (!pb_metadata_find(*metadata, key)) {
        PB_PUSH(arena, *metadata, {pb_duplicate_string(arena, key), ""});
    }
    pb_metadata_find(*metadata, key)->value = pb_duplicate_string(arena, value);
}

void pb_metadata_describe(const pb_json *description, pb_metadata metadata) {
    if (metadata.count == 0) {
        return;
    }
    pb_json members = pb_json_object(*description, "metadata");
    PB_EACH (entry, metadata) {
        pb_json_string(members, entry->key, entry->value);
    }
}
