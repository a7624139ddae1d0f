/* An entry is one file, named for its key: the code, then the key again, then a CRC of both. It
 * appears by a rename and is checked when read, so the cache needs no lock. Its modification time
 * is when it was last used.
 *
 * Entries become code in the process, so the folder must be one that nobody else can write to. */
#include "codegen/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

#include "base/integer.h"
#include "base/text.h"
#include "platform/file.h"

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

static const char *environment(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static const char *default_folder(pb_arena *arena) {
    const char *caches = environment("XDG_CACHE_HOME");
    const char *home = environment("HOME");
    if (caches && caches[0] == '/') { /* XDG says to ignore a relative path */
        return pb_format(arena, "%s/pb", caches);
    }
    return home ? pb_format(arena, "%s/.cache/pb", home) : NULL;
}

static pb_error *prepare_folder(const char *folder) {
    PB_RETURN_IF_ERROR(pb_folder_make(folder, S_IRWXU));
    struct stat status;
    if (stat(folder, &status) != 0 || access(folder, R_OK | W_OK | X_OK) != 0) {
        return pb_error_from_errno(errno, "cannot write to '%s'", folder);
    }
    /* A folder that this user's own group can write to is what a umask of 002 gives. */
    bool is_shared =
        (status.st_mode & S_IWOTH) || ((status.st_mode & S_IWGRP) && status.st_gid != getegid());
    if (status.st_uid != geteuid() || is_shared) {
        return pb_error_new(PB_IO, "other users can write to '%s'", folder);
    }
    return NULL;
}

pb_cache pb_cache_open(pb_arena *arena, const pb_options *options) {
    const char *chosen = pb_options_get(options, "cache", environment("PB_CACHE"));
    const char *folder = chosen ? chosen : default_folder(arena);
    if (!folder || strcmp(folder, "off") == 0) {
        return (pb_cache){0};
    }
    pb_error *error = prepare_folder(folder);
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

static bool entry_path(const pb_cache *cache, const pb_cache_key *key, char path[PATH_MAX]) {
    return cache->folder &&
           snprintf(path, PATH_MAX, "%s/%s" ENTRY_SUFFIX, cache->folder, key->hex) < PATH_MAX;
}

static trailer trailer_for(const pb_cache_key *key, pb_bytes code) {
    trailer result;
    memcpy(result.key, key->hex, sizeof result.key);
    uLong checksum = crc32_z(0, code.data, code.size);
    result.checksum = (uint32_t)crc32_z(checksum, (const Bytef *)result.key, sizeof result.key);
    return result;
}

bool pb_cache_get(const pb_cache *cache, const pb_cache_key *key, pb_buffer *code) {
    char path[PATH_MAX];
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
            utimensat(AT_FDCWD, path, NULL, 0);
            *code = (pb_buffer){entry.data, size};
            return true;
        }
    }
    free(entry.data);
    return false;
}

void pb_cache_put(const pb_cache *cache, const pb_cache_key *key, pb_bytes code) {
    char path[PATH_MAX];
    if (entry_path(cache, key, path)) {
        trailer end = trailer_for(key, code);
        pb_bytes pieces[] = {code, {&end, sizeof end}};
        pb_error_free(pb_file_replace(path, pieces, PB_COUNT(pieces), false));
    }
}

/* ---- Trimming ---- */

typedef struct listed {
    const char *name;
    struct timespec used;
    int64_t size;
} listed;

typedef struct trimming {
    pb_arena arena;
    DIR *folder;
    int64_t limit;
} trimming;

/* The folder may hold other files, which are not the cache's to remove. */
static bool is_entry(const char *name) {
    return strspn(name, "0123456789abcdef") == PB_DIGEST_LENGTH &&
           strcmp(name + PB_DIGEST_LENGTH, ENTRY_SUFFIX) == 0;
}

static int compare_use(const void *a, const void *b) {
    struct timespec first = ((const listed *)a)->used;
    struct timespec second = ((const listed *)b)->used;
    if (first.tv_sec != second.tv_sec) {
        return first.tv_sec < second.tv_sec ? -1 : 1;
    }
    return (int)(first.tv_nsec - second.tv_nsec);
}

static void trim_folder(void *data) {
    trimming *job = data;
    int folder = dirfd(job->folder);
    PB_VECTOR(listed) entries = {0};
    int64_t total = 0;
    for (struct dirent *file; (file = readdir(job->folder));) {
        struct stat status;
        if (fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
            continue;
        }
        if (is_entry(file->d_name)) {
            listed entry = {pb_duplicate_string(&job->arena, file->d_name), status.st_mtim,
                            pb_round_up(status.st_size, PB_CACHE_BLOCK)};
            PB_PUSH(&job->arena, entries, entry);
            total += entry.size;
        } else if (pb_file_is_temporary(file->d_name) &&
                   time(NULL) - status.st_mtime > ABANDONED_SECONDS) {
            unlinkat(folder, file->d_name, 0);
        }
    }
    if (total <= job->limit || !entries.items) {
        return;
    }
    qsort(entries.items, (size_t)entries.count, sizeof(listed), compare_use);
    for (int32_t i = 0; i < entries.count && total * 100 > job->limit * TRIMMED_PERCENT; i++) {
        unlinkat(folder, entries.items[i].name, 0);
        total -= entries.items[i].size;
    }
}

void pb_cache_trim(const pb_cache *cache) {
    trimming job = {.folder = cache->folder ? opendir(cache->folder) : NULL, .limit = cache->limit};
    if (job.folder) {
        pb_error_free(pb_try(&job.arena, trim_folder, &job));
        pb_arena_release(&job.arena);
        closedir(job.folder);
    }
}
