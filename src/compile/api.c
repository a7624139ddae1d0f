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

static pb_error *compile(pb_compilation *compilation, const pb_graph *graph) {
    PB_CATCH(compilation->arena, error) {
        return error;
    }
    compilation->weight_mode = pb_weight_mode_from_options(compilation);
    compilation->weights_path = pb_options_get(compilation->options, "save_weights", NULL);
    compilation->files = pb_file_set_copy(compilation->arena, graph->files);
    check_outputs(compilation);
    pb_target_vector targets = pb_targets_from_options(compilation->arena, compilation->options);
    /* The caller's graph stays as it is, so other threads may compile it too. */
    compilation->indices = PB_NEW(compilation->arena, pb_index_pool, 1);
    *compilation->indices = pb_index_pool_clone(compilation->arena, graph->indices);
    pb_compile_for(compilation, graph, targets);
    if (compilation->library) {
        pb_library_write(compilation->library, compilation->program, compilation->options);
    }
    return NULL;
}

/* To *program, or if that is NULL, to a library at `path`. */
static pb_error *compile_to(const pb_graph *graph, const pb_options *options, pb_program **program,
                            const char *path) {
    PB_RETURN_IF_ERROR(graph ? pb_error_copy(graph->error) : pb_out_of_memory());
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_COMPILE));

    pb_arena arena = {0};
    pb_library library = {&arena, path};
    pb_compilation compilation = {&arena, options, pb_options_get(options, "dump", NULL),
                                  .library = program ? NULL : &library, .is_outermost = true};
    pb_error *error = compile(&compilation, graph);
    if (!error && program) {
        *program = compilation.program;
        compilation.program = NULL;
    }
    pb_arena_release(&arena);
    return error;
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
