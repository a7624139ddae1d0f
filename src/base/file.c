/* Files, through descriptors: short and interrupted transfers are resumed, and a file is replaced
 * by writing a neighbour and renaming it. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 4096, /* for a pipe, whose size is unknown */
    MOST_LINKS = 40,       /* as many as the kernel follows */
};

char *pb_path_join(const char *folder, const char *name) {
    size_t size = strlen(folder) + strlen("/") + strlen(name) + 1;
    char *path = malloc(size);
    if (path) {
        snprintf(path, size, "%s/%s", folder, name);
    }
    return path;
}

pb_error *pb_descriptor_read(int descriptor, const char *name, pb_buffer *contents) {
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

pb_error *pb_file_read(const char *path, pb_buffer *contents) {
    *contents = (pb_buffer){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return pb_error_from_errno(errno, "cannot open '%s'", path);
    }
    pb_error *error = pb_descriptor_read(descriptor, path, contents);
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

pb_bytes pb_file_map(pb_arena *arena, const char *path) {
    pb_buffer *contents = PB_NEW(arena, pb_buffer, 1);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        pb_raise(arena, pb_error_from_errno(errno, "cannot open '%s'", path));
    }
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        contents->size = (size_t)status.st_size;
        contents->data = mmap(NULL, contents->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    }
    /* Pipes, empty files and some file systems cannot be mapped. */
    bool is_mapped = contents->data && contents->data != MAP_FAILED;
    pb_error *error = is_mapped ? NULL : pb_descriptor_read(descriptor, path, contents);
    close(descriptor);
    pb_raise_if(arena, error);
    if (is_mapped) {
        pb_defer(arena, unmap, contents);
    } else {
        pb_adopt(arena, contents->data);
    }
    return (pb_bytes){contents->data, contents->size};
}

/* Like the other helpers below, this gives 0 or the number of the error. */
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

/* Some file systems report a full disk only on closing. */
static int write_and_close(int descriptor, const pb_bytes *pieces, size_t count, bool durable) {
    int failure = write_pieces(descriptor, pieces, count, durable);
    if (!failure && durable && fsync(descriptor) != 0 && errno != EINVAL) {
        failure = errno;
    }
    if (close(descriptor) != 0 && !failure && errno != EINTR) {
        failure = errno;
    }
    return failure;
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

bool pb_file_is_temporary(const char *name) {
    return fnmatch(".pb-[0-9]*-[0-9]*.tmp", name, 0) == 0;
}

/* Unlike mkstemp, this gives the permissions that the user's umask asks for. */
static int create_beside(const char *path, char temporary[PATH_MAX], int *descriptor) {
    static atomic_uint made;
    int failure;
    do {
        char name[48];
        snprintf(name, sizeof name, ".pb-%d-%u.tmp", (int)getpid(), atomic_fetch_add(&made, 1));
        failure = name_beside(path, name, temporary);
        if (!failure) {
            *descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            failure = *descriptor < 0 ? errno : 0;
        }
    } while (failure == EEXIST);
    return failure;
}

/* `existing` is NULL for a new file. */
static int replace(const char *path, const struct stat *existing, const pb_bytes *pieces,
                   size_t count, bool durable) {
    char destination[PATH_MAX];
    char temporary[PATH_MAX];
    int descriptor = -1;
    int failure = follow_links(path, destination);
    if (!failure) {
        failure = create_beside(destination, temporary, &descriptor);
    }
    if (failure) {
        return failure;
    }
    if (existing) {
        fchmod(descriptor, existing->st_mode & ACCESSPERMS);
    }
    failure = write_and_close(descriptor, pieces, count, durable);
    if (!failure && rename(temporary, destination) != 0) {
        failure = errno;
    }
    if (failure) {
        unlink(temporary);
    }
    return failure;
}

pb_error *pb_file_replace(const char *path, const pb_bytes *pieces, size_t count, bool durable) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int failure;
    if (!exists || S_ISREG(status.st_mode)) {
        failure = replace(path, exists ? &status : NULL, pieces, count, durable);
    } else if (S_ISCHR(status.st_mode)) { /* /dev/null must stay what it is */
        int descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        failure = descriptor < 0 ? errno : write_and_close(descriptor, pieces, count, false);
    } else {
        return pb_error_new(PB_IO, "cannot write '%s': it is %s; give the name of a file", path,
                            S_ISDIR(status.st_mode) ? "a folder" : "not an ordinary file");
    }
    return failure ? pb_error_from_errno(failure, "cannot write '%s'", path) : NULL;
}

static int make_one_folder(const char *path, unsigned mode) {
    int failure = mkdir(path, mode) == 0 ? 0 : errno;
    struct stat status;
    if (failure && stat(path, &status) == 0) {
        return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    }
    return failure;
}

pb_error *pb_folder_make(const char *path, unsigned mode) {
    char part[PATH_MAX];
    int failure = *path ? name_beside("", path, part) : ENOENT;
    for (size_t end = 1; !failure && path[end - 1]; end++) {
        if (path[end] == '/' || path[end] == '\0') {
            part[end] = '\0';
            failure = make_one_folder(part, mode);
            part[end] = path[end];
        }
    }
    return failure ? pb_error_from_errno(failure, "cannot make the folder '%s'", path) : NULL;
}

pb_error *pb_memory_file_make(const char *name, pb_bytes contents, int *descriptor) {
    *descriptor = memfd_create(name, MFD_CLOEXEC);
    if (*descriptor >= 0 && *descriptor <= STDERR_FILENO) { /* the host has closed that one */
        int standard = *descriptor;
        *descriptor = fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(standard);
    }
    if (*descriptor < 0) {
        return pb_error_from_errno(errno, "cannot make a file in memory");
    }
    int failure = write_pieces(*descriptor, &contents, 1, false);
    failure = failure || lseek(*descriptor, 0, SEEK_SET) == 0 ? failure : errno;
    if (failure) {
        close(*descriptor);
        *descriptor = -1;
        return pb_error_from_errno(failure, "cannot write a file in memory");
    }
    return NULL;
}
