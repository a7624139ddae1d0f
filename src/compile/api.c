/* pb_compile and pb_compile_library read the options, run the pipeline, and catch a failure. */
#include "compile/compilation.h"
#include "compile/dump.h"
#include "compile/library.h"

/* Before any work, so that a wrong path costs neither time nor a file. The others may lie in the
 * dump's folder. */
static void check_outputs(pb_compilation *compilation) {
    pb_dump_start(compilation);
    if (compilation->library) {
        pb_library_start(compilation->library, &compilation->files);
    }
    if (compilation->weights_path) {
        pb_file_set_add_output(compilation->arena, &compilation->files, compilation->weights_path,
                               "the file for the weights");
    }
}

/* To *program, or if that is NULL, to a library at `path`. */
static pb_error *compile_to(const pb_graph *graph, const pb_options *options, pb_program **program,
                            const char *path) {
    PB_RETURN_IF_ERROR(graph ? pb_error_copy(graph->error) : pb_out_of_memory());
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_COMPILE));

    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    /* The caller's graph stays as it is, so other threads may compile it too. */
    pb_index_pool indices = pb_index_pool_clone(&arena, graph->indices);
    pb_library library = {&arena, path};
    pb_compilation compilation = {
        .arena = &arena,
        .options = options,
        .dump_folder = pb_options_get(options, "dump", NULL),
        .indices = &indices,
        .weights_path = pb_options_get(options, "save_weights", NULL),
        .library = program ? NULL : &library,
        .files = pb_file_set_copy(&arena, graph->files),
        .mappings = graph->mappings,
        .is_outermost = true,
    };
    compilation.weight_mode = pb_weight_mode_from_options(&compilation);
    check_outputs(&compilation);
    pb_compile_for(&compilation, graph, pb_targets_from_options(&arena, options));
    if (program) {
        *program = pb_program_retain(compilation.program);
    } else {
        pb_library_write(&library, compilation.program, options);
    }
    return NULL;
}

pb_error *pb_compile(const pb_graph *graph, const pb_options *options, pb_program **program) {
    if (!program) {
        return pb_error_new(PB_INVALID, "pb_compile: `program` is NULL");
    }
    *program = NULL;
    return compile_to(graph, options, program, NULL);
}

pb_error *pb_compile_library(const pb_graph *graph, const pb_options *options, const char *path) {
    return compile_to(graph, options, NULL, path);
}
