/* Files are read at given offsets, so any number of threads may share a source. */
#include "platform/source.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/descriptor.h"

const pb_source *pb_source_open(pb_arena *arena, const char *path) {
    pb_source *source = PB_NEW(arena, pb_source, 1);
    source->descriptor = pb_descriptor_open(arena, path);
    struct stat status;
    if (fstat(source->descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        source->size = (uint64_t)status.st_size;
        return source;
    }
    return pb_source_in_memory(arena, pb_descriptor_copy(arena, source->descriptor, path));
}

const pb_source *pb_source_in_memory(pb_arena *arena, pb_bytes contents) {
    pb_source source = {.memory = contents.data ? contents.data : "", .size = contents.size};
    return pb_duplicate(arena, &source, 1, sizeof source);
}

pb_error *pb_source_read(const pb_source *source, uint64_t offset, void *to, size_t size) {
    if (source->memory) {
        memcpy(to, source->memory + offset, size);
        return NULL;
    }
    for (size_t done = 0; done < size;) {
        ssize_t length =
            pread(source->descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (length == 0) {
            return pb_error_new(PB_CORRUPT, "it was cut short while it was being read");
        }
        if (length < 0 && errno != EINTR) {
            return pb_error_from_errno(errno, "reading failed");
        }
        done += length > 0 ? (size_t)length : 0;
    }
    return NULL;
}
