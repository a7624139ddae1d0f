/* Sections are cut into pieces, which threads read and checksum independently; the pieces' CRCs are
 * then combined. What is checked is the copy that will be used, so a file that changes meanwhile is
 * either refused or wholly what its manifest describes. */
#include "serialize/sections.h"

#include <inttypes.h>
#include <zlib.h>

#include "base/integer.h"
#include "platform/threads.h"

enum {
    PIECE_SIZE = 4 << 20, /* milliseconds of work, and more than a huge page, which faults whole */
    BLOCK_SIZE = 256 << 10, /* still in the cache when it is checksummed */
};

typedef struct piece {
    int64_t offset, size;
    bool is_checked;
    uint32_t checksum;
    pb_error *error;
} piece;

typedef struct fetching {
    const pb_fetch *fetch;
    const char *base; /* where the sections end up */
    PB_VECTOR(piece) pieces;
} fetching;

static bool fetch_piece(void *data, int64_t item, bool on_caller) {
    (void)on_caller;
    const fetching *state = data;
    const pb_fetch *fetch = state->fetch;
    piece *part = &state->pieces.items[item];
    int64_t end = part->offset + part->size;
    for (int64_t offset = part->offset; offset < end && !part->error; offset += BLOCK_SIZE) {
        size_t size = (size_t)pb_smaller(end - offset, BLOCK_SIZE);
        if (fetch->destination) {
            part->error = pb_source_read(fetch->source, fetch->start + (uint64_t)offset,
                                         fetch->destination + offset, size);
        }
        if (part->is_checked && !part->error) {
            part->checksum =
                (uint32_t)crc32_z(part->checksum, (const Bytef *)state->base + offset, size);
        }
    }
    return !part->error;
}

static int64_t section_end(const pb_section *section) {
    return section->offset + (int64_t)pb_padded((uint64_t)section->stored_size);
}

static bool is_checked(const pb_fetch *fetch, const pb_section *section) {
    return fetch->checks_weights || section->kind != PB_SECTION_WEIGHTS;
}

static void raise_first_error(pb_arena *arena, const fetching *state) {
    pb_error *first = NULL;
    PB_EACH (part, state->pieces) {
        if (first) {
            pb_error_free(part->error);
        } else {
            first = part->error;
        }
    }
    pb_raise_if(arena, first);
}

static void compare_checksums(pb_arena *arena, const fetching *state, pb_section_vector sections) {
    int32_t next = 0;
    PB_EACH (section, sections) {
        uLong checksum = 0;
        for (; next < state->pieces.count; next++) {
            const piece *part = &state->pieces.items[next];
            if (part->offset >= section_end(section)) {
                break;
            }
            checksum = crc32_combine(checksum, part->checksum, part->size);
        }
        if (is_checked(state->fetch, section) && (int64_t)checksum != section->checksum) {
            pb_fail(arena, PB_CORRUPT,
                    "it is damaged: the %s at byte %" PRIu64
                    " and the checksum differ; copy it again, or compile the model again",
                    section->kind == PB_SECTION_CODE ? "code" : "weights",
                    state->fetch->start + (uint64_t)section->offset);
        }
    }
}

void pb_sections_fetch(pb_arena *scratch, const pb_fetch *fetch, pb_section_vector sections) {
    fetching state = {fetch, fetch->destination};
    if (!state.base) {
        state.base = fetch->source->memory + fetch->start;
    }
    int64_t work = 0;
    PB_EACH (section, sections) {
        section->data = section->kind == PB_SECTION_ABSENT ? NULL : state.base + section->offset;
        int64_t end = section_end(section);
        for (int64_t offset = section->offset; offset < end; offset += PIECE_SIZE) {
            piece part = {offset, pb_smaller(end - offset, PIECE_SIZE), is_checked(fetch, section)};
            PB_PUSH(scratch, state.pieces, part);
            work += part.is_checked || fetch->destination ? part.size : 0;
        }
    }
    int64_t threads = work / PIECE_SIZE;
    if (threads > 1) {
        threads = pb_smaller(threads, fetch->threads ? fetch->threads : pb_processor_count());
    }
    pb_parallel_for(state.pieces.count, (int32_t)threads, fetch_piece, &state);
    raise_first_error(scratch, &state);
    compare_checksums(scratch, &state, sections);
}
