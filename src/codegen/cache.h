/* The disk cache of machine code. Any number of threads and processes may share one folder. */
#ifndef PB_CODEGEN_CACHE_H
#define PB_CODEGEN_CACHE_H

#include "base/options.h"
#include "codegen/digest.h"

enum {
    PB_CACHE_BLOCK = 4096 /* an entry counts as whole blocks, as most file systems store it */
};

/* A zeroed cache is off: it holds nothing and keeps nothing. */
typedef struct pb_cache {
    const char *folder;
    int64_t limit; /* in bytes */
} pb_cache;

typedef struct pb_cache_key {
    char hex[PB_DIGEST_LENGTH + 1];
} pb_cache_key;

/* The cache that the option "cache" or the environment names. It fails if a folder that was asked
 * for cannot be used; if the default one cannot, the cache is off. */
pb_cache pb_cache_open(pb_arena *arena, const pb_options *options);

/* `toolchain` is everything besides the source that the code depends on. */
pb_cache_key pb_cache_key_make(const char *toolchain, const char *source);

/* The entry's code, from malloc. False if it is absent or damaged. */
bool pb_cache_get(const pb_cache *cache, const pb_cache_key *key, pb_buffer *code);

/* An entry that cannot be written is simply absent next time. */
void pb_cache_put(const pb_cache *cache, const pb_cache_key *key, pb_bytes code);

/* If the cache is over its limit, removes the entries that have been unused for longest. */
void pb_cache_trim(const pb_cache *cache);

#endif
