/* Saving: each distinct module and constant becomes a section, and the file is written as a list of
 * pieces, so that weights are never copied. Nothing in it depends on the time or on addresses. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/integer.h"
#include "base/map.h"
#include "platform/file.h"
#include "platform/threads.h"
#include "serialize/manifest.h"

enum {
    THREAD_BYTES = 8 << 20 /* of checksums, which pay for starting a thread */
};

typedef struct writer {
    pb_manifest manifest; /* first, so that it leads back to the writer */
    pb_arena *arena;
    pb_map first_uses; /* from a fingerprint to the first use that had it */
    uint32_t *constant_checksums;
    int64_t sections_size;
    PB_VECTOR(pb_bytes) pieces;
} writer;

static pb_bytes padding_after(size_t size) {
    static const char zeros[PB_ALIGNMENT];
    return (pb_bytes){zeros, pb_padded(size) - size};
}

static uint32_t padded_checksum(pb_bytes bytes) {
    pb_bytes padding = padding_after(bytes.size);
    return (uint32_t)crc32_z(crc32_z(0, bytes.data, bytes.size), padding.data, padding.size);
}

static pb_error *sum_constant(void *data, int64_t number, bool on_caller) {
    (void)on_caller;
    writer *state = data;
    pb_bytes constant = state->manifest.program->constants.items[number];
    state->constant_checksums[number] = constant.data ? padded_checksum(constant) : 0;
    return NULL;
}

/* They are nearly all of the file, so their checksums are made first, in parallel. */
static void sum_constants(writer *state) {
    const pb_program *program = state->manifest.program;
    size_t bytes = 0;
    PB_EACH (constant, program->constants) {
        bytes += constant->size;
    }
    state->constant_checksums = PB_NEW(state->arena, uint32_t, program->constants.count);
    int64_t threads = pb_smaller((int64_t)(bytes / THREAD_BYTES), pb_processor_count());
    pb_raise_if(state->arena,
                pb_parallel_for(program->constants.count, (int32_t)threads, sum_constant, state));
}

static uint32_t checksum_of(const writer *state, const pb_bytes *bytes) {
    const pb_program *program = state->manifest.program;
    size_t number = ((uintptr_t)bytes - (uintptr_t)program->constants.items) / sizeof *bytes;
    return number < (size_t)program->constants.count ? state->constant_checksums[number]
                                                     : padded_checksum(*bytes);
}

static pb_bytes deflate_code(pb_arena *arena, pb_bytes code) {
    uLongf size = compressBound(code.size);
    Bytef *packed = pb_allocate_tensor(arena, size);
    if (compress(packed, &size, code.data, code.size) != Z_OK) {
        pb_raise(arena, pb_out_of_memory()); /* the only way to fail, given that much room */
    }
    return (pb_bytes){packed, size};
}

static int32_t add_section(writer *state, pb_section_use use, uint32_t checksum) {
    bool is_code = use.kind == PB_SECTION_CODE;
    pb_bytes stored = is_code ? deflate_code(state->arena, *use.bytes) : *use.bytes;
    if (use.kind == PB_SECTION_ABSENT) {
        stored.size = 0;
    }
    pb_section section = {
        .kind = use.kind,
        .offset = state->sections_size,
        .stored_size = (int64_t)stored.size,
        .size = (int64_t)use.bytes->size,
        .checksum = is_code ? padded_checksum(stored) : checksum,
        .data = stored.data,
    };
    state->sections_size += (int64_t)pb_padded(stored.size);
    PB_PUSH(state->arena, state->manifest.sections, section);
    return state->manifest.sections.count - 1;
}

/* Equal bytes share a section. Different ones with the same CRC move on to the next fingerprint. */
static int32_t place_use(pb_manifest *manifest, pb_section_use use) {
    writer *state = (writer *)manifest;
    if (!use.bytes->data && (manifest->program->is_bindable || manifest->program->is_unpacked)) {
        use.kind = PB_SECTION_ABSENT;
        return add_section(state, use, 0);
    }
    uint32_t checksum = checksum_of(state, use.bytes);
    size_t size = use.bytes->size;
    PB_ASSERT(state->arena, use.bytes->data || size == 0);
    for (uint64_t attempt = 0;; attempt++) {
        uint64_t fingerprint[] = {use.kind, size, checksum, attempt};
        int64_t first = pb_map_get(&state->first_uses, fingerprint, sizeof fingerprint, -1);
        if (first < 0) {
            pb_map_set(state->arena, &state->first_uses, fingerprint, sizeof fingerprint,
                       state->manifest.uses.count);
            use.section = add_section(state, use, checksum);
            break;
        }
        const pb_section_use *earlier = &state->manifest.uses.items[first];
        if (size == 0 || memcmp(earlier->bytes->data, use.bytes->data, size) == 0) {
            use.section = earlier->section;
            break;
        }
    }
    PB_PUSH(state->arena, state->manifest.uses, use);
    return use.section;
}

static void add_piece(writer *state, pb_bytes bytes) {
    PB_PUSH(state->arena, state->pieces, bytes);
    PB_PUSH(state->arena, state->pieces, padding_after(bytes.size));
}

static pb_error *join_pieces(const writer *state, size_t size, pb_buffer *memory) {
    char *data = aligned_alloc(PB_ALIGNMENT, size);
    if (!data) {
        return pb_out_of_memory();
    }
    *memory = (pb_buffer){data, size};
    PB_EACH (piece, state->pieces) {
        data =
            piece->size > 0 ? (char *)memcpy(data, piece->data, piece->size) + piece->size : data;
    }
    return NULL;
}

/* To `path`, or if that is NULL to `memory`. */
static pb_error *save(const pb_program *program, const char *path, pb_buffer *memory) {
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    if (path) {
        pb_file_set_check_output(&arena, program->files, path);
    }
    pb_program_verify(&arena, program, PB_INTERNAL); /* never save what would not load */
    writer state = {{&arena, (pb_program *)program, .place = place_use}, &arena};
    sum_constants(&state);
    pb_bytes text = pb_manifest_write(&state.manifest);
    pb_header header = {
        .version = PB_FORMAT_VERSION,
        .manifest_checksum = padded_checksum(text),
        .manifest_size = text.size,
        .file_size = sizeof header + pb_padded(text.size) + (uint64_t)state.sections_size,
    };
    memcpy(header.magic, PB_MAGIC, sizeof header.magic);
    header.checksum = (uint32_t)crc32_z(0, (const Bytef *)&header, offsetof(pb_header, checksum));

    add_piece(&state, (pb_bytes){&header, sizeof header});
    add_piece(&state, text);
    PB_EACH (section, state.manifest.sections) {
        add_piece(&state, (pb_bytes){section->data, (size_t)section->stored_size});
    }
    return path ? pb_file_replace(path, state.pieces.items, (size_t)state.pieces.count, true)
                : join_pieces(&state, header.file_size, memory);
}

pb_error *pb_save_memory(const pb_program *program, pb_buffer *artifact) {
    if (artifact) {
        *artifact = (pb_buffer){0};
    }
    if (!program || !artifact) {
        return pb_error_new(PB_INVALID, "the %s to save is NULL", program ? "place" : "program");
    }
    return save(program, NULL, artifact);
}

void pb_buffer_free(pb_buffer buffer) {
    free(buffer.data);
}

pb_error *pb_save(const pb_program *program, const char *path) {
    if (!program || !path) {
        return pb_error_new(PB_INVALID, "the %s to save is NULL", program ? "path" : "program");
    }
    return save(program, path, NULL);
}
