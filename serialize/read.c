/* Loading, from the outside in. Nothing is used until what vouches for it has been checked: the
 * header, the manifest's bytes, its form, the section table, the program's numbers, the sections.
 * No code runs, unless weights are then bound. */
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "base/file_kind.h"
#include "base/integer.h"
#include "base/options.h"
#include "platform/file.h"
#include "platform/threads.h"
#include "runtime/weights.h"
#include "serialize/manifest.h"

enum {
    MOST_MANIFEST_BYTES = 1 << 30,
    MOST_INFLATION = 1032, /* deflate can do no better, so a greater claim is false */
    PIECE_SIZE = 4 << 20,  /* milliseconds of work, and more than a huge page, which faults whole */
    BLOCK_SIZE = 256 << 10, /* still in the cache when it is checksummed */
};

/* Part of a section, which one thread reads and checksums. */
typedef struct piece {
    const pb_section *section;
    int64_t offset, size;
    uLong checksum;
} piece;

typedef struct reader {
    pb_arena *scratch; /* the program's arena fails through this one */
    const char *path;  /* NULL for memory */
    pb_bytes memory;
    bool maps, checks_weights;
    int64_t threads;

    const pb_source *source;
    pb_manifest manifest;
    uint64_t start; /* of the sections, in the source */
    char *sections; /* where they are used: a copy, or with `maps` the source's own memory */
    PB_VECTOR(piece) pieces;
} reader;

static void open_source(reader *state) {
    pb_program *program = state->manifest.program;
    if (state->path) {
        pb_file_set_add_input(&program->arena, &program->artifact_file, state->path,
                              "the program's artifact");
    }
    if (state->path && !state->maps) {
        state->source = pb_source_open(state->scratch, state->path);
        return;
    }
    if (state->path) {
        state->memory = pb_file_map(&program->arena, state->path, NULL);
        state->maps = (uintptr_t)state->memory.data % PB_ALIGNMENT == 0; /* else it was read */
    }
    state->source = pb_source_in_memory(state->scratch, state->memory);
}

static void check_size(reader *state, uint64_t expected) {
    uint64_t size = state->source->size;
    if (size < expected) {
        pb_fail(state->scratch, PB_CORRUPT,
                "it is cut short: it has %" PRIu64 " bytes of %s%" PRIu64 "; copy it again", size,
                size < sizeof(pb_header) ? "at least " : "", expected);
    }
}

static pb_header read_header(reader *state) {
    pb_arena *arena = state->scratch;
    pb_header header = {0};
    uint64_t size = state->source->size;
    size_t present = size < sizeof header ? size : sizeof header;
    pb_raise_if(arena, pb_source_read(state->source, 0, &header, present));
    if (size == 0) {
        pb_fail(arena, PB_CORRUPT, "it is empty");
    }
    if (memcmp(header.magic, PB_MAGIC, size < sizeof header.magic ? size : sizeof header.magic) !=
        0) {
        const char *guess = pb_file_kind((pb_bytes){&header, present});
        pb_fail(arena, PB_CORRUPT, "it is %s",
                guess ? guess : "not a pb artifact; `pb compile` and pb_save make those");
    }
    check_size(state, sizeof header);
    if (crc32_z(0, (const Bytef *)&header, offsetof(pb_header, checksum)) != header.checksum) {
        pb_fail(arena, PB_CORRUPT,
                "it is damaged: the header and its checksum differ; copy it again");
    }
    if (header.version != PB_FORMAT_VERSION) {
        pb_fail(arena, PB_UNSUPPORTED,
                "it has format version %u, and pb " PB_VERSION
                " reads version %d; use a newer pb, or compile the model again",
                header.version, PB_FORMAT_VERSION);
    }
    check_size(state, header.file_size);
    if (size > header.file_size) {
        pb_fail(arena, PB_CORRUPT, "it is damaged: %" PRIu64 " byte(s) follow its end",
                size - header.file_size);
    }
    return header;
}

static pb_bytes read_manifest_text(reader *state, const pb_header *header) {
    pb_arena *arena = state->scratch;
    if (header->manifest_size > MOST_MANIFEST_BYTES) {
        pb_fail(arena, PB_LIMIT, "its manifest is over the limit of %d bytes", MOST_MANIFEST_BYTES);
    }
    size_t padded = pb_padded(header->manifest_size);
    state->start = sizeof *header + padded;
    check_size(state, state->start);
    void *text = pb_allocate_tensor(arena, padded);
    pb_raise_if(arena, pb_source_read(state->source, sizeof *header, text, padded));
    if (crc32_z(0, text, padded) != header->manifest_checksum) {
        pb_fail(arena, PB_CORRUPT,
                "it is damaged: the manifest and its checksum differ; copy it again");
    }
    return (pb_bytes){text, header->manifest_size};
}

/* The sections must tile the rest of the file, so that no byte is outside a CRC. */
static void check_section_table(reader *state) {
    uint64_t room = state->source->size - state->start;
    uint64_t end = 0;
    PB_EACH (section, state->manifest.sections) {
        uint64_t stored = (uint64_t)section->stored_size;
        uint64_t size = (uint64_t)section->size;
        bool fits =
            (uint64_t)section->offset == end && stored <= room && pb_padded(stored) <= room - end;
        bool unpacks = section->kind == PB_SECTION_CODE      ? size / MOST_INFLATION <= stored
                       : section->kind == PB_SECTION_WEIGHTS ? size == stored
                                                             : stored == 0 && section->size >= 0;
        if (!fits || !unpacks) {
            pb_fail(state->scratch, PB_CORRUPT, "a section's place or size is impossible");
        }
        end += pb_padded(stored);
    }
    if (end != room) {
        pb_fail(state->scratch, PB_CORRUPT, "the sections do not fill the file");
    }
}

static bool suits(const pb_manifest *manifest, const pb_section_use *use) {
    const pb_program *program = manifest->program;
    pb_section_kind kind = manifest->sections.items[use->section].kind;
    size_t distance = (uintptr_t)use->bytes - (uintptr_t)program->constants.items;
    bool can_be_made = (program->is_bindable || program->is_unpacked) &&
                       distance / sizeof(pb_bytes) < (size_t)program->constants.count;
    return kind == use->kind || (kind == PB_SECTION_ABSENT && can_be_made);
}

static void interpret_manifest(reader *state, pb_bytes text) {
    PB_CATCH(state->scratch, error) {
        bool is_invalid = pb_error_code(error) == PB_CORRUPT;
        pb_raise(state->scratch,
                 is_invalid ? pb_error_wrap(error, "its manifest is invalid") : error);
    }
    pb_manifest *manifest = &state->manifest;
    pb_manifest_read(manifest, text);
    check_section_table(state);
    PB_EACH (use, manifest->uses) {
        if (use->section < 0 || use->section >= manifest->sections.count || !suits(manifest, use)) {
            pb_fail(state->scratch, PB_CORRUPT, "section %d is missing or of the wrong kind",
                    use->section);
        }
        use->bytes->size = (size_t)manifest->sections.items[use->section].size;
    }
    pb_program_verify(state->scratch, manifest->program, PB_CORRUPT);
}

static bool is_checked(const reader *state, const pb_section *section) {
    return state->checks_weights || section->kind != PB_SECTION_WEIGHTS;
}

/* What is checked is the copy that will be used, so a file that changes meanwhile is either refused
 * or wholly what its manifest describes. */
static pb_error *fetch_piece(void *data, int64_t item, bool on_caller) {
    (void)on_caller;
    const reader *state = data;
    piece *part = &state->pieces.items[item];
    int64_t end = part->offset + part->size;
    for (int64_t offset = part->offset; offset < end; offset += BLOCK_SIZE) {
        size_t size = (size_t)pb_smaller(end - offset, BLOCK_SIZE);
        char *block = state->sections + offset;
        if (!state->maps) {
            PB_RETURN_IF_ERROR(
                pb_source_read(state->source, state->start + (uint64_t)offset, block, size));
        }
        if (is_checked(state, part->section)) {
            part->checksum = crc32_z(part->checksum, (const Bytef *)block, size);
        }
    }
    return NULL;
}

static void fetch_sections(reader *state) {
    state->sections = state->maps
                          ? (char *)state->source->memory + state->start
                          : pb_program_allocate_constant(state->manifest.program,
                                                         state->source->size - state->start);
    int64_t work = 0;
    PB_EACH (section, state->manifest.sections) {
        section->data =
            section->kind == PB_SECTION_ABSENT ? NULL : state->sections + section->offset;
        int64_t size = (int64_t)pb_padded((uint64_t)section->stored_size);
        for (int64_t done = 0; done < size; done += PIECE_SIZE) {
            PB_PUSH(state->scratch, state->pieces,
                    {section, section->offset + done, pb_smaller(size - done, PIECE_SIZE)});
        }
        work += is_checked(state, section) || !state->maps ? size : 0;
    }
    int64_t threads = work / PIECE_SIZE;
    if (threads > 1) {
        threads = pb_smaller(threads, state->threads ? state->threads : pb_processor_count());
    }
    pb_raise_if(state->scratch,
                pb_parallel_for(state->pieces.count, (int32_t)threads, fetch_piece, state));
}

static void compare_checksums(reader *state) {
    const piece *pieces = state->pieces.items;
    int32_t next = 0;
    PB_EACH (section, state->manifest.sections) {
        uLong checksum = 0;
        for (; next < state->pieces.count && pieces[next].section == section; next++) {
            checksum = crc32_combine(checksum, pieces[next].checksum, pieces[next].size);
        }
        if (is_checked(state, section) && (int64_t)checksum != section->checksum) {
            pb_fail(state->scratch, PB_CORRUPT,
                    "it is damaged: the %s at byte %" PRIu64
                    " and the checksum differ; copy it again, or compile the model again",
                    section->kind == PB_SECTION_CODE ? "code" : "weights",
                    state->start + (uint64_t)section->offset);
        }
    }
}

static void inflate_code(pb_arena *arena, pb_section *section) {
    uLongf size = (uLongf)section->size;
    Bytef *code = pb_allocate_tensor(arena, size + 1);
    int status = uncompress(code, &size, section->data, (uLong)section->stored_size);
    if (status == Z_MEM_ERROR) {
        pb_raise(arena, pb_out_of_memory());
    }
    if (status != Z_OK || size != (uLongf)section->size) {
        pb_fail(arena, PB_CORRUPT, "it is damaged: its code cannot be unpacked");
    }
    code[size] = '\0'; /* some code is text */
    section->data = code;
}

static void read_artifact(reader *state) {
    PB_CATCH(state->scratch, error) {
        pb_raise(state->scratch, state->path
                                     ? pb_error_wrap(error, "cannot load '%s'", state->path)
                                     : pb_error_wrap(error, "cannot load the artifact in memory"));
    }
    pb_manifest *manifest = &state->manifest;
    pb_header header = read_header(state);
    interpret_manifest(state, read_manifest_text(state, &header));
    fetch_sections(state);
    compare_checksums(state);
    PB_EACH (section, manifest->sections) {
        if (section->kind == PB_SECTION_CODE) {
            inflate_code(&manifest->program->arena, section);
        }
    }
    PB_EACH (use, manifest->uses) {
        use->bytes->data = manifest->sections.items[use->section].data;
    }
}

static pb_error *read_options(reader *state, const pb_options *options) {
    state->checks_weights = true;
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_LOAD));
    PB_RETURN_IF_ERROR(
        pb_options_get_integer(options, "threads", 0, PB_MAX_THREADS, &state->threads));
    PB_RETURN_IF_ERROR(pb_options_get_flag(options, "map", &state->maps));
    PB_RETURN_IF_ERROR(pb_options_get_flag(options, "check_weights", &state->checks_weights));
    if (state->maps && (uintptr_t)state->memory.data % PB_ALIGNMENT != 0) {
        return pb_error_new(PB_INVALID, "the option 'map' needs memory that is aligned to %d bytes",
                            PB_ALIGNMENT);
    }
    return NULL;
}

static pb_error *load(reader *state, const pb_options *options, pb_program **result) {
    if (!result) {
        return pb_error_new(PB_INVALID, "the place for the program is NULL");
    }
    *result = NULL;
    if (!state->path && !state->memory.data) {
        return pb_error_new(PB_INVALID, "the artifact to load is NULL");
    }
    PB_RETURN_IF_ERROR(read_options(state, options));
    PB_LOCAL_ARENA(scratch);
    PB_CATCH(&scratch, error) {
        return error;
    }
    pb_program *program = pb_program_new(&scratch);
    state->scratch = &scratch;
    state->manifest = (pb_manifest){&scratch, program};
    open_source(state);
    read_artifact(state);
    *result = pb_program_retain(
        pb_options_give_weights(options) ? pb_weights_bind(&scratch, program, options) : program);
    return NULL;
}

pb_error *pb_load(const char *path, const pb_options *options, pb_program **program) {
    return load(&(reader){.path = path}, options, program);
}

/* The kernels are dealt out to the CPU targets, in order. */
static pb_error *link_kernels(pb_program *program, const pb_linked_kernel *kernels, size_t count) {
    size_t needed = 0;
    PB_EACH (target, program->targets) {
        if (strcmp(target->backend, "cpu") == 0) {
            target->linked = kernels && needed < count ? kernels + needed : NULL;
            needed += (size_t)target->kernels.count;
        }
    }
    return needed == (kernels ? count : 0)
               ? NULL
               : pb_error_new(PB_INVALID, "the artifact has %zu CPU kernels, but %zu are linked",
                              needed, count);
}

pb_error *pb_load_linked(const void *data, size_t size, const pb_linked_kernel *kernels,
                         size_t kernel_count, const pb_options *options, pb_program **program) {
    PB_RETURN_IF_ERROR(load(&(reader){.memory = {data, size}, .maps = true}, options, program));
    pb_error *error = link_kernels(*program, kernels, kernel_count);
    if (error) {
        pb_program_free(*program);
        *program = NULL;
    }
    return error;
}

pb_error *pb_load_memory(const void *data, size_t size, const pb_options *options,
                         pb_program **program) {
    return load(&(reader){.memory = {data, size}}, options, program);
}
