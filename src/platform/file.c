/* Files, through descriptors: short and interrupted transfers are resumed, and a file is replaced
 * by writing a neighbour and renaming it. The neighbour has no name until it is complete, so a
 * process that is killed meanwhile leaves nothing behind. */
#include "platform/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/descriptor.h"

enum {
    FIRST_CAPACITY = 4096, /* for a pipe, whose size is unknown */
    MOST_LINKS = 40,       /* as many as the kernel follows */
};

pb_file_status pb_file_status_from(const struct stat *found) {
    return (pb_file_status){true,
                            S_ISFIFO(found->st_mode) || S_ISCHR(found->st_mode),
                            S_ISDIR(found->st_mode),
                            found->st_uid == geteuid(),
                            found->st_size,
                            (double)found->st_mtim.tv_sec + 1e-9 * (double)found->st_mtim.tv_nsec};
}

pb_file_status pb_file_status_of(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? pb_file_status_from(&found) : (pb_file_status){0};
}

void pb_file_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}

char *pb_file_resolve(const char *path) {
    return realpath(path, NULL);
}

/* ---- Reading ---- */

static void close_descriptor(void *descriptor) {
    close((int)(intptr_t)descriptor);
}

int pb_adopt_descriptor(pb_arena *arena, int descriptor) {
    pb_defer(arena, close_descriptor, (void *)(intptr_t)descriptor);
    return descriptor;
}

int pb_descriptor_open(pb_arena *arena, const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        pb_raise(arena, pb_file_opening_error(errno, path));
    }
    return pb_adopt_descriptor(arena, descriptor);
}

static pb_error *read_to_end(int descriptor, const char *name, pb_buffer *contents) {
    *contents = (pb_buffer){0};
    struct stat status;
    bool is_sized = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size;
    /* The byte to spare holds the terminator, and lets the last read find the end. */
    size_t capacity = is_sized ? (size_t)status.st_size + 1 : FIRST_CAPACITY;
    char *data = malloc(capacity);
    size_t size = 0;
    while (data) {
        ssize_t length = read(descriptor, data + size, capacity - size);
        if (length == 0) {
            data[size] = '\0';
            *contents = (pb_buffer){data, size};
            return NULL;
        }
        if (length < 0 && errno != EINTR) {
            pb_error *error = pb_error_from_errno(errno, "cannot read '%s'", name);
            free(data);
            return error;
        }
        size += length > 0 ? (size_t)length : 0;
        if (size == capacity) {
            capacity *= 2;
            char *larger = realloc(data, capacity);
            if (!larger) {
                free(data);
            }
            data = larger;
        }
    }
    return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: reading '%s' needs %zu bytes", name,
                        capacity);
}

pb_bytes pb_descriptor_copy(pb_arena *arena, int descriptor, const char *name) {
    pb_buffer contents;
    pb_raise_if(arena, read_to_end(descriptor, name, &contents));
    return (pb_bytes){pb_adopt(arena, contents.data), contents.size};
}

pb_error *pb_file_opening_error(int number, const char *path) {
    const int enough_to_recognise = 60;
    return number == ENAMETOOLONG
               ? pb_error_from_errno(number, "cannot open '%.*s...'", enough_to_recognise, path)
               : pb_error_from_errno(number, "cannot open '%s'", path);
}

pb_error *pb_file_read(const char *path, pb_buffer *contents) {
    *contents = (pb_buffer){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return pb_file_opening_error(errno, path);
    }
    pb_error *error = read_to_end(descriptor, path, contents);
    close(descriptor);
    return error;
}

pb_bytes pb_file_copy(pb_arena *arena, const char *path) {
    pb_buffer contents;
    pb_raise_if(arena, pb_file_read(path, &contents));
    return (pb_bytes){pb_adopt(arena, contents.data), contents.size};
}

static void unmap(void *resource) {
    pb_buffer *mapping = resource;
    munmap(mapping->data, mapping->size);
}

pb_bytes pb_file_map(pb_arena *arena, const char *path, pb_mappings *mappings) {
    pb_buffer *contents = PB_NEW(arena, pb_buffer, 1);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        pb_raise(arena, pb_file_opening_error(errno, path));
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        contents->size = (size_t)status.st_size;
        contents->data = mmap(NULL, contents->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    /* Pipes, empty files and some file systems cannot be mapped. */
    bool is_mapped = contents->data && contents->data != MAP_FAILED;
    pb_error *error = is_mapped ? NULL : read_to_end(descriptor, path, contents);
    close(descriptor);
    pb_raise_if(arena, error);
    if (is_mapped) {
        pb_defer(arena, unmap, contents);
    } else {
        pb_adopt(arena, contents->data);
    }
    if (is_mapped && mappings) {
        PB_PUSH(arena, *mappings, {contents->data, contents->size});
    }
    return (pb_bytes){contents->data, contents->size};
}

void pb_file_drop_pages(pb_mappings mappings, pb_bytes part) {
    PB_EACH (mapping, mappings) {
        size_t start = (uintptr_t)part.data - (uintptr_t)mapping->data;
        if (start < mapping->size && part.size <= mapping->size - start) {
            size_t before = start % (size_t)sysconf(_SC_PAGESIZE);
            madvise((char *)part.data - before, before + part.size, MADV_DONTNEED);
        }
    }
}

/* ---- Writing ---- */

/* Like the other functions below, this gives 0 or the number of the error. */
static int write_pieces(int descriptor, const pb_bytes *pieces, size_t count, bool durable) {
    const size_t batch = 32 << 20;
    size_t unsent = 0;
    for (size_t i = 0; i < count; i++) {
        /* The disk starts on what is written so far, while the rest is copied. */
        if (durable && unsent >= batch) {
            sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); /* fsync reports failures */
            unsent = 0;
        }
        unsent += pieces[i].size;
        for (size_t done = 0; done < pieces[i].size;) {
            const char *rest = (const char *)pieces[i].data + done;
            ssize_t length = write(descriptor, rest, pieces[i].size - done);
            if (length < 0 && errno != EINTR) {
                return errno;
            }
            done += length > 0 ? (size_t)length : 0;
        }
    }
    return 0;
}

/* EINVAL comes from what cannot be synced. */
static int sync_descriptor(int descriptor) {
    return fsync(descriptor) != 0 && errno != EINVAL ? errno : 0;
}

/* Some file systems report a full disk only on closing. An earlier failure takes precedence. */
static int close_written(int descriptor, int failure) {
    return close(descriptor) != 0 && !failure && errno != EINTR ? errno : failure;
}

/* The path of `name` as seen from the folder that holds `path`. */
static int name_beside(const char *path, const char *name, char result[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    int kept = slash && name[0] != '/' ? (int)(slash - path) + 1 : 0;
    return snprintf(result, PATH_MAX, "%.*s%s", kept, path, name) < PATH_MAX ? 0 : ENAMETOOLONG;
}

/* Where writing to `path` would land, even if nothing is there yet. */
static int follow_links(const char *path, char destination[PATH_MAX]) {
    int failure = name_beside("", path, destination);
    for (int links = 0; links < MOST_LINKS && !failure; links++) {
        char link[PATH_MAX];
        char content[PATH_MAX];
        snprintf(link, sizeof link, "%s", destination);
        ssize_t length = readlink(link, content, sizeof content - 1);
        if (length < 0) {
            return 0;
        }
        content[length] = '\0';
        failure = name_beside(link, content, destination);
    }
    return failure ? failure : ELOOP;
}

static int find_place(const char *path, pb_file_place *place) {
    int failure = *path ? follow_links(path, place->path) : ENOENT;
    return failure ? failure : name_beside(place->path, ".", place->folder);
}

static pb_error *writing_error(const char *path, int failure) {
    return failure ? pb_error_from_errno(failure, "cannot write '%s'", path) : NULL;
}

static pb_error *refuse_special_file(const char *path, mode_t mode) {
    return pb_error_new(PB_IO, "cannot write '%s': it is %s; give the name of a file", path,
                        S_ISDIR(mode) ? "a folder" : "not an ordinary file");
}

pb_error *pb_file_find_writable(const char *path, pb_file_place *place) {
    PB_RETURN_IF_ERROR(writing_error(path, find_place(path, place)));
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode)) {
        return refuse_special_file(path, status.st_mode);
    }
    /* A rename would replace a write-protected file too, against its owner's wish. */
    bool may_write = exists ? faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0 : errno == ENOENT;
    if (may_write && (!exists || S_ISREG(status.st_mode))) {
        may_write = faccessat(AT_FDCWD, place->folder, W_OK | X_OK, AT_EACCESS) == 0;
    }
    return writing_error(path, may_write ? 0 : errno);
}

bool pb_file_is_temporary(const char *name) {
    return fnmatch(".pb-[0-9]*-[0-9]*.tmp", name, 0) == 0;
}

typedef struct replacement {
    pb_file_place place;
    const struct stat *existing; /* NULL for a new file */
    const pb_bytes *pieces;
    size_t count;
    bool durable;

    int descriptor;   /* of the new file, or -1 */
    char unnamed[40]; /* its path in /proc, or "" if it is to be created with a name */
    char temporary[PATH_MAX];
} replacement;

/* NFS, FAT and most FUSE file systems have no unnamed files, and naming one takes /proc. Unlike
 * mkstemp, open gives the permissions that the user's umask asks for. */
static bool create_unnamed(replacement *job) {
    bool has_proc = access("/proc/thread-self/fd", X_OK) == 0;
    job->descriptor =
        has_proc ? open(job->place.folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, DEFFILEMODE) : -1;
    if (job->descriptor >= 0) {
        snprintf(job->unnamed, sizeof job->unnamed, "/proc/thread-self/fd/%d", job->descriptor);
    }
    return job->descriptor >= 0;
}

/* Gives the unnamed file a temporary name, or creates a file with one. */
static int take_temporary_name(replacement *job) {
    static atomic_uint made;
    int failure;
    do {
        char name[48];
        snprintf(name, sizeof name, ".pb-%d-%u.tmp", (int)getpid(), atomic_fetch_add(&made, 1));
        failure = name_beside(job->place.path, name, job->temporary);
        if (!failure && job->unnamed[0]) {
            int linked =
                linkat(AT_FDCWD, job->unnamed, AT_FDCWD, job->temporary, AT_SYMLINK_FOLLOW);
            failure = linked < 0 ? errno : 0;
        } else if (!failure) {
            job->descriptor =
                open(job->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
            failure = job->descriptor < 0 ? errno : 0;
        }
    } while (failure == EEXIST);
    return failure;
}

static int fill(const replacement *job) {
    if (job->existing) {
        fchmod(job->descriptor, job->existing->st_mode & ACCESSPERMS);
    }
    int failure = write_pieces(job->descriptor, job->pieces, job->count, job->durable);
    return failure || !job->durable ? failure : sync_descriptor(job->descriptor);
}

/* Signals that would end the process wait while the temporary name exists. */
static sigset_t hold_ending_signals(void) {
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
    sigset_t held;
    sigset_t previous;
    sigemptyset(&held);
    for (int32_t i = 0; i < PB_COUNT(endings); i++) {
        sigaddset(&held, endings[i]);
    }
    pthread_sigmask(SIG_BLOCK, &held, &previous);
    return previous;
}

/* Until its folder is synced, a power cut may undo a rename. A folder that can be written but not
 * read cannot be synced. */
static int sync_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return errno == EACCES ? 0 : errno;
    }
    return close_written(descriptor, sync_descriptor(descriptor));
}

static int replace(replacement *job) {
    bool is_unnamed = create_unnamed(job);
    int failure = is_unnamed ? fill(job) : 0;

    sigset_t signals = hold_ending_signals();
    failure = failure ? failure : take_temporary_name(job);
    bool has_name = !failure;
    if (has_name && !is_unnamed) {
        failure = fill(job);
    }
    if (job->descriptor >= 0) {
        failure = close_written(job->descriptor, failure);
    }
    if (!failure && rename(job->temporary, job->place.path) != 0) {
        failure = errno;
    }
    if (failure && has_name) {
        unlink(job->temporary);
    }
    pthread_sigmask(SIG_SETMASK, &signals, NULL);

    return failure || !job->durable ? failure : sync_folder(job->place.folder);
}

pb_error *pb_file_write_stream(const char *path, const pb_bytes *pieces, size_t count) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0) {
        return writing_error(path, errno);
    }
    int failure = write_pieces(descriptor, pieces, count, false);
    return writing_error(path, close_written(descriptor, failure));
}

pb_error *pb_file_replace(const char *path, const pb_bytes *pieces, size_t count, bool durable) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISCHR(status.st_mode)) { /* /dev/null must stay what it is */
        return pb_file_write_stream(path, pieces, count);
    }
    if (exists && !S_ISREG(status.st_mode)) {
        return refuse_special_file(path, status.st_mode);
    }
    replacement job = {.existing = exists ? &status : NULL, pieces, count, durable};
    int failure = find_place(path, &job.place);
    return writing_error(path, failure ? failure : replace(&job));
}

int pb_memory_file(pb_arena *arena, const char *name, pb_bytes contents) {
    /* The limit holds for files in memory too, and a write past it kills the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && contents.size > limit.rlim_cur) {
        pb_fail(arena, PB_IO, "a file in memory needs %zu bytes, more than `ulimit -f` allows",
                contents.size);
    }
    int descriptor = memfd_create(name, MFD_CLOEXEC);
    if (descriptor >= 0 && descriptor <= STDERR_FILENO) { /* the host has closed that one */
        int standard = descriptor;
        descriptor = fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(standard);
    }
    if (descriptor < 0) {
        pb_raise(arena, pb_error_from_errno(errno, "cannot make a file in memory"));
    }
    int failure = write_pieces(pb_adopt_descriptor(arena, descriptor), &contents, 1, false);
    if (failure || lseek(descriptor, 0, SEEK_SET) != 0) {
        pb_raise(arena,
                 pb_error_from_errno(failure ? failure : errno, "cannot write a file in memory"));
    }
    return descriptor;
}
