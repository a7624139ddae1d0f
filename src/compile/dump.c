/* The option "dump": the graph after each pass that changes it, and each kernel's source and
 * machine code, in a folder for each target. */
#include "compile/compilation.h"

#include <string.h>

#include "base/file.h"
#include "graph/text_form.h"

static void write_file(pb_compilation *compilation, const char *folder, const char *name,
                       pb_bytes contents) {
    pb_arena *arena = compilation->arena;
    const unsigned as_the_umask_allows = 0777;
    pb_raise_if(arena, pb_folder_make(folder, as_the_umask_allows));
    pb_raise_if(arena,
                pb_file_replace(pb_format(arena, "%s/%s", folder, name), &contents, 1, false));
}

static pb_bytes bytes_of(const char *string) {
    return (pb_bytes){string, strlen(string)};
}

void pb_dump_graph(pb_compilation *compilation, const char *stage, const pb_graph *graph) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_text text = {.arena = compilation->arena};
    pb_graph_print(&text, graph, false);
    if (!compilation->last_dump || strcmp(compilation->last_dump, pb_text_string(&text)) != 0) {
        compilation->last_dump = pb_text_string(&text);
        write_file(compilation, compilation->dump_folder,
                   pb_format(text.arena, "%02d-%s.txt", compilation->dump_count++, stage),
                   bytes_of(compilation->last_dump));
    }
}

/* A label as a line comment, with nothing in it that could end or continue the line. */
static const char *as_comment(pb_arena *arena, const char *label) {
    char *safe = pb_duplicate_string(arena, label);
    for (char *letter = safe; *letter; letter++) {
        if ((unsigned char)*letter < ' ' || *letter == '\\' || *letter == '?') {
            *letter = '_';
        }
    }
    return pb_format(arena, "// %s\n", safe);
}

void pb_dump_kernels(pb_compilation *compilation, const pb_target_build *build,
                     const pb_bytes *codes) {
    if (!compilation->dump_folder) {
        return;
    }
    pb_arena *arena = compilation->arena;
    const pb_backend *backend = build->target->backend;
    const char *folder = pb_format(arena, "%s/%s-%s", compilation->dump_folder, backend->name,
                                   build->target->architecture);
    for (int32_t i = 0; i < build->emitted.kernels.count; i++) {
        const pb_kernel_source *kernel = &build->emitted.kernels.items[i];
        const char *suffix = codes ? backend->code_suffix : backend->source_suffix;
        write_file(compilation, folder, pb_format(arena, "%03d-%s%s", i, kernel->symbol, suffix),
                   codes ? codes[i]
                         : bytes_of(pb_format(arena, "%s%s", as_comment(arena, kernel->label),
                                              kernel->text)));
    }
}
