/* A model as a static library: its CPU kernels as ordinary objects, and one more that holds its
 * artifact and the table of those kernels. library_header.c writes the functions that use them. */
#include "compile/library.h"

#include <ctype.h>
#include <string.h>

#include "platform/file.h"
#include "platform/folder.h"

/* NAME, from a path that must end in libNAME.a. */
static const char *library_name(pb_arena *arena, const char *path) {
    const char *slash = path ? strrchr(path, '/') : NULL;
    const char *file = slash ? slash + 1 : path ? path : "";
    const char *name = strncmp(file, "lib", 3) == 0 ? file + 3 : "";
    size_t length = strspn(name, PB_IDENTIFIER_LETTERS);
    if (length == 0 || isdigit((unsigned char)*name) || strcmp(name + length, ".a") != 0) {
        pb_fail(arena, PB_INVALID,
                "a library's file is libNAME.a, where NAME is a C identifier, and not '%s'", file);
    }
    if (strncmp(name, "pb.", 3) == 0 || strncmp(name, "pb_", 3) == 0) {
        pb_fail(arena, PB_INVALID, "the name of '%s' would clash with pb's own", file);
    }
    return pb_format(arena, "%.*s", (int)length, name);
}

void pb_library_start(pb_library *library, pb_file_set *files) {
    pb_arena *arena = library->arena;
    library->name = library_name(arena, library->path);
    int folder_length = (int)(strlen(library->path) - strlen(library->name) - strlen("lib.a"));
    library->header_path =
        pb_format(arena, "%.*s%s.h", folder_length, library->path, library->name);
    pb_file_set_add_output(arena, files, library->path, "the library");
    pb_file_set_add_generated(arena, files, library->header_path, "the library's header",
                              PB_HEADER_SIGNATURE);
}

/* Gives the macro that renames it. */
static const char *rename_source(const pb_library *library, pb_kernel_source *source,
                                 const char *kind, int32_t number) {
    const char *before = source->symbol;
    source->symbol = pb_format(library->arena, "%s_%s_%d", library->name, kind, number);
    return pb_format(library->arena, "#define %s %s\n", before, source->symbol);
}

/* Equal sources may be built with other flags, for another target or another model. */
void pb_library_rename(pb_library *library, const pb_target *target, pb_emitted *emitted) {
    pb_arena *arena = library->arena;
    const pb_target *first = library->target = library->target ? library->target : target;
    if (strncmp(first->architecture, target->architecture, strlen("x86")) != 0) {
        pb_fail(arena, PB_INVALID, "one library cannot hold both %s and %s", first->name,
                target->name);
    }
    pb_text microkernel_names = {.arena = arena};
    int32_t number = library->microkernels.count;
    PB_EACH (microkernel, emitted->microkernels) {
        const char *macro = rename_source(library, microkernel, "microkernel", number++);
        microkernel->text = pb_format(arena, "%s%s", macro, microkernel->text);
        pb_print(&microkernel_names, "%s", macro);
    }
    number = library->members.count;
    PB_EACH (kernel, emitted->kernels) {
        kernel->text = pb_format(arena, "%s%s%s", pb_text_string(&microkernel_names),
                                 rename_source(library, kernel, "kernel", number++), kernel->text);
    }
}

void pb_library_add(pb_library *library, const pb_emitted *emitted, const pb_bytes *objects) {
    PB_EACH (kernel, emitted->kernels) {
        PB_PUSH(library->arena, library->members, {kernel->symbol, *objects++});
    }
    PB_EACH (microkernel, emitted->microkernels) {
        PB_PUSH(library->arena, library->microkernels, {microkernel->symbol, *objects++});
    }
}

/* ---- The object with the artifact ---- */

/* The path goes through the C compiler and then the assembler, so each byte is escaped twice. */
static const char *escaped(pb_arena *arena, const char *path) {
    pb_text text = {.arena = arena};
    for (const char *letter = path; *letter; letter++) {
        pb_print(&text, "\\\\%03o", (unsigned char)*letter);
    }
    return pb_text_string(&text);
}

static const char *table_source(const pb_library *library, const char *artifact) {
    pb_text text = {.arena = library->arena};
    pb_print(&text,
             "__asm__(\".pushsection .rodata\\n.balign %d\\n\"\n"
             "        \"artifact: .incbin \\\"%s\\\"\\nartifact_end:\\n.popsection\");\n"
             "extern const char artifact[] __attribute__((visibility(\"hidden\")));\n"
             "extern const char artifact_end[] __attribute__((visibility(\"hidden\")));\n"
             "typedef void kernel(void);\n",
             PB_ALIGNMENT, escaped(library->arena, artifact));
    PB_EACH (member, library->members) {
        pb_print(&text, "kernel %s;\n", member->symbol);
    }
    pb_print(&text, "static kernel *const kernels[] = {\n");
    PB_EACH (member, library->members) {
        pb_print(&text, "    %s,\n", member->symbol);
    }
    pb_print(&text,
             "    0};\n"
             "void *pb_load_linked(const void *, unsigned long, kernel *const *, unsigned long,\n"
             "                     const void *, void *);\n"
             "__attribute__((visibility(\"default\")))\n"
             "void *%s_load(const void *options, void *program) {\n"
             "    return pb_load_linked(artifact, artifact_end - artifact, kernels, %d, options,\n"
             "                          program);\n"
             "}\n",
             library->name, library->members.count);
    return pb_text_string(&text);
}

static void add_table(pb_library *library, const pb_program *program, const pb_options *options) {
    pb_arena *arena = library->arena;
    pb_target host = {.backend = &pb_cpu_backend};
    if (!library->target) {
        pb_cpu_backend.describe(arena, NULL, options, &host);
    }
    const char *folder = pb_temporary_folder(arena);
    const char *artifact = pb_format(arena, "%s/artifact", folder);
    pb_raise_if(arena, pb_save(program, artifact));
    pb_buffer object;
    pb_raise_if(arena, pb_cpu_backend.compile(library->target ? library->target : &host,
                                              table_source(library, artifact), &object));
    PB_PUSH(
        arena, library->members,
        {pb_format(arena, "%s_load", library->name), {pb_adopt(arena, object.data), object.size}});
}

/* ---- The archive, in the System V form of ar ---- */

enum {
    MEMBER_HEADER_SIZE = 60
};
static const char magic[] = "!<arch>\n";

typedef PB_VECTOR(pb_bytes) piece_vector;

static void add_member(pb_arena *arena, piece_vector *pieces, const char *name, pb_bytes contents) {
    const char *header =
        pb_format(arena, "%-16s%-12d%-6d%-6d%-8d%-10zu`\n", name, 0, 0, 0, 644, contents.size);
    if (strlen(header) != MEMBER_HEADER_SIZE) {
        pb_fail(arena, PB_LIMIT, "the model is too large for a library; save it as an artifact");
    }
    PB_PUSH(arena, *pieces, {header, MEMBER_HEADER_SIZE});
    PB_PUSH(arena, *pieces, contents);
    PB_PUSH(arena, *pieces, {"\n", contents.size % 2});
}

static void append_big_endian(pb_text *text, size_t number) {
    const char bytes[] = {(char)(number >> 24), (char)(number >> 16), (char)(number >> 8),
                          (char)number};
    pb_append(text, bytes, sizeof bytes);
}

/* The count of symbols, where each one's member starts, and their names. */
static pb_bytes symbol_index(const pb_library *library) {
    size_t size = sizeof(uint32_t);
    PB_EACH (member, library->members) {
        size += sizeof(uint32_t) + strlen(member->symbol) + 1;
    }
    pb_text index = {.arena = library->arena};
    append_big_endian(&index, (size_t)library->members.count);
    size_t offset = strlen(magic) + MEMBER_HEADER_SIZE + size + size % 2;
    PB_EACH (member, library->members) {
        append_big_endian(&index, offset);
        offset += MEMBER_HEADER_SIZE + member->object.size + member->object.size % 2;
    }
    PB_EACH (member, library->members) {
        pb_append(&index, member->symbol, strlen(member->symbol) + 1);
    }
    return (pb_bytes){index.data, index.size};
}

void pb_library_write(pb_library *library, const pb_program *program, const pb_options *options) {
    pb_arena *arena = library->arena;
    add_table(library, program, options);
    PB_EACH (microkernel, library->microkernels) {
        PB_PUSH(arena, library->members, *microkernel);
    }
    piece_vector pieces = {0};
    PB_PUSH(arena, pieces, {magic, strlen(magic)});
    add_member(arena, &pieces, "/", symbol_index(library));
    for (int32_t i = 0; i < library->members.count; i++) {
        add_member(arena, &pieces, pb_format(arena, "%d.o/", i), library->members.items[i].object);
    }
    pb_raise_if(arena, pb_file_replace(library->path, pieces.items, (size_t)pieces.count, true));

    const char *header = pb_library_header(arena, library->name, program);
    pb_raise_if(
        arena, pb_file_replace(library->header_path, &(pb_bytes){header, strlen(header)}, 1, true));
}
