/* An entry is one file, named for its key: the code, then the key again, then a CRC of both. It
 * appears by a rename and is checked when read, so the cache needs no lock. Its modification time
 * is when it was last used.
 *
 * Entries become code in the process, so the folder must be one that nobody else can write to. */
#include "codegen/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#include "base/integer.h"
#include "base/text.h"
#include "platform/folder.h"
#include "platform/process.h"

#define ENTRY_SUFFIX ".kernel"

enum {
    DEFAULT_LIMIT = 512 << 20, /* tens of thousands of kernels */
    TRIMMED_PERCENT = 75,      /* of the limit, so that the next trim is some way off */
    ABANDONED_SECONDS = 3600,  /* after which a temporary file's writer must have been killed */
};

typedef struct trailer {
    char key[PB_DIGEST_LENGTH];
    uint32_t checksum;
} trailer;

static const char *default_folder(pb_arena *arena) {
    const char *caches = pb_environment("XDG_CACHE_HOME");
    const char *home = pb_environment("HOME");
    if (caches && caches[0] == '/') { /* XDG says to ignore a relative path */
        return pb_format(arena, "%s/pb", caches);
    }
    return home ? pb_format(arena, "%s/.cache/pb", home) : NULL;
}

pb_cache pb_cache_open(pb_arena *arena, const pb_options *options) {
    const char *chosen = pb_options_get(options, "cache", pb_environment("PB_CACHE"));
    const char *folder = chosen ? chosen : default_folder(arena);
    if (!folder || strcmp(folder, "off") == 0) {
        return (pb_cache){0};
    }
    pb_error *error = pb_folder_make_private(folder);
    if (error && chosen) {
        pb_raise(arena, pb_error_wrap(error, "the kernel cache needs a folder of your own (set the "
                                             "option 'cache' or PB_CACHE to one, or to 'off')"));
    }
    if (error) {
        pb_error_free(error);
        return (pb_cache){0};
    }
    return (pb_cache){pb_duplicate_string(arena, folder), DEFAULT_LIMIT};
}

pb_cache_key pb_cache_key_make(const char *toolchain, const char *source) {
    pb_cache_key parts[2];
    pb_digest(toolchain, strlen(toolchain), parts[0].hex);
    pb_digest(source, strlen(source), parts[1].hex);
    pb_cache_key key;
    pb_digest(parts, sizeof parts, key.hex);
    return key;
}

static bool entry_path(const pb_cache *cache, const pb_cache_key *key, char path[FILENAME_MAX]) {
    return cache->folder && snprintf(path, FILENAME_MAX, "%s/%s" ENTRY_SUFFIX, cache->folder,
                                     key->hex) < FILENAME_MAX;
}

static trailer trailer_for(const pb_cache_key *key, pb_bytes code) {
    trailer result;
    memcpy(result.key, key->hex, sizeof result.key);
    uLong checksum = crc32_z(0, code.data, code.size);
    result.checksum = (uint32_t)crc32_z(checksum, (const Bytef *)result.key, sizeof result.key);
    return result;
}

bool pb_cache_get(const pb_cache *cache, const pb_cache_key *key, pb_buffer *code) {
    char path[FILENAME_MAX];
    pb_buffer entry = {0};
    if (entry_path(cache, key, path)) {
        pb_error_free(pb_file_read(path, &entry));
    }
    if (entry.size >= sizeof(trailer)) {
        size_t size = entry.size - sizeof(trailer);
        trailer expected = trailer_for(key, (pb_bytes){entry.data, size});
        char *end = (char *)entry.data + size;
        if (memcmp(end, &expected, sizeof expected) == 0) {
            *end = '\0'; /* some code is text */
            pb_file_touch(path);
            *code = (pb_buffer){entry.data, size};
            return true;
        }
    }
    free(entry.data);
    return false;
}

void pb_cache_put(const pb_cache *cache, const pb_cache_key *key, pb_bytes code) {
    char path[FILENAME_MAX];
    if (entry_path(cache, key, path)) {
        trailer end = trailer_for(key, code);
        pb_bytes pieces[] = {code, {&end, sizeof end}};
        pb_error_free(pb_file_replace(path, pieces, PB_COUNT(pieces), false));
    }
}

/* ---- Trimming ---- */

/* The folder may hold other files, which are not the cache's to remove. */
static bool is_entry(const char *name) {
    return strspn(name, "0123456789abcdef") == PB_DIGEST_LENGTH &&
           strcmp(name + PB_DIGEST_LENGTH, ENTRY_SUFFIX) == 0;
}

static int compare_use(const void *a, const void *b) {
    double first = ((const pb_folder_entry *)a)->status.modified;
    double second = ((const pb_folder_entry *)b)->status.modified;
    return (first > second) - (first < second);
}

void pb_cache_trim(const pb_cache *cache) {
    if (!cache->folder) {
        return;
    }
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        pb_error_free(error); /* a later trim makes up for it */
        return;
    }
    pb_folder_listing files = pb_folder_list(&arena, cache->folder, "*");
    pb_folder_listing entries = {0};
    int64_t total = 0;
    PB_EACH (file, files) {
        if (is_entry(file->name)) {
            PB_PUSH(&arena, entries, *file);
            total += pb_round_up(file->status.size, PB_CACHE_BLOCK);
        } else if (pb_file_is_temporary(file->name) &&
                   (double)time(NULL) - file->status.modified > ABANDONED_SECONDS) {
            remove(file->path);
        }
    }
    int64_t limit = cache->limit;
    if (total <= limit || !entries.items) {
        return;
    }
    qsort(entries.items, (size_t)entries.count, sizeof *entries.items, compare_use);
    for (int32_t i = 0; i < entries.count && total * 100 > limit * TRIMMED_PERCENT; i++) {
        remove(entries.items[i].path);
        total -= pb_round_up(entries.items[i].status.size, PB_CACHE_BLOCK);
    }
}
