/* The compiler's pipeline, from top to bottom. */
#include "compile/compilation.h"

#include "codegen/build.h"
#include "compile/library.h"
#include "compile/tuning.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "quantize/quantize.h"

/* A float weight of one element is better as a literal, unless it is to be replaced. */
static pb_value fold_scalar(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    (void)original;
    pb_index_pool *pool = rewrite->to->indices;
    bool is_scalar = node->kind == PB_NODE_WEIGHT && pb_type_is(node->type, PB_FLOAT) &&
                     pb_index_equals(pool, pb_shape_size(pool, &node->shape), 1);
    return is_scalar ? pb_node_literal(rewrite->to, node->type, &node->shape, node->data) : PB_NONE;
}

const pb_graph *pb_run_passes(pb_compilation *compilation, const pb_graph *input) {
    static const struct {
        const char *name;
        pb_graph *(*run)(const pb_graph *graph);
    } passes[] = {
        {"fold-constants", pb_fold_constants},
        {"simplify", pb_simplify},
        {"reciprocals", pb_use_reciprocals},
        {"widen-scatters", pb_widen_scatters},
        {"trim", pb_trim},
        {"unroll-filters", pb_unroll_filters},
        {"simplify-contractions", pb_simplify_contractions},
        {"simplify", pb_simplify},
        {"integer-contractions", pb_make_contractions_integer},
        {"merge-contractions", pb_merge_contractions},
    };
    pb_graph *graph =
        pb_rewrite_graph(compilation->arena, compilation->indices, input,
                         pb_weights_go_by_name(compilation) ? NULL : fold_scalar, NULL);
    graph->kept = input->kept ? input->kept : pb_kept_layers(graph, compilation->options);
    pb_dump_graph(compilation, "input", graph);
    for (int32_t i = 0; i < PB_COUNT(passes); i++) {
        pb_raise_if(compilation->arena,
                    pb_options_report(compilation->options, "simplifying", i, PB_COUNT(passes)));
        graph = passes[i].run(graph);
        pb_dump_graph(compilation, passes[i].name, graph);
    }
    pb_graph_verify(graph);
    return graph;
}

static void add_module(pb_program *program, pb_program_target *code, pb_bytes module) {
    PB_PUSH(&program->arena, code->modules,
            {pb_duplicate(&program->arena, module.data, module.size, 1), module.size});
}

static void build_machine_code(pb_compilation *compilation, pb_target_build *build) {
    pb_arena *arena = compilation->arena;
    pb_program *program = compilation->program;
    const pb_backend *backend = build->target->backend;
    int32_t count = build->emitted.kernels.count;
    const char **sources = PB_NEW(arena, const char *, count);
    const char **labels = PB_NEW(arena, const char *, count);
    pb_library *library = backend == &pb_cpu_backend ? compilation->library : NULL;
    for (int32_t i = 0; i < count; i++) {
        pb_kernel_source *kernel = &build->emitted.kernels.items[i];
        if (library) {
            pb_library_rename(library, build->target, kernel);
        }
        sources[i] = kernel->text;
        labels[i] = kernel->label;
        PB_PUSH(&program->arena, build->code.kernels,
                {pb_duplicate_string(&program->arena, kernel->symbol), backend->link ? 0 : i,
                 kernel->traits});
    }
    pb_dump_kernels(compilation, build, NULL);
    const pb_bytes *codes =
        pb_build_kernels(arena, build->target, compilation->options, sources, labels, count);
    pb_dump_kernels(compilation, build, codes);
    for (int32_t i = 0; library && i < count; i++) {
        library->members.items[library->members.count - count + i].object = codes[i];
    }
    if (backend->link && count > 0) {
        pb_buffer linked;
        pb_raise_if(arena, backend->link(build->target, codes, count, &linked));
        add_module(program, &build->code, (pb_bytes){pb_adopt(arena, linked.data), linked.size});
    }
    for (int32_t i = 0; !backend->link && i < count; i++) {
        add_module(program, &build->code, codes[i]);
    }
}

static void add_target(pb_compilation *compilation, const pb_graph *graph,
                       const pb_target *target) {
    pb_arena *kept = &compilation->program->arena;
    pb_target_build build = {target, pb_copy_operands(pb_choose_formats(graph, target), target)};
    build.code =
        (pb_program_target){pb_duplicate_string(kept, target->name), target->backend->name,
                            pb_duplicate_string(kept, target->architecture),
                            pb_duplicate_string(kept, target->toolchain), target->minimum_driver};
    pb_dump_graph(compilation, "copy-operands", build.graph);
    PB_EACH (entry, build.graph->entries) {
        pb_schedule *schedule = pb_schedule_entry(build.graph, entry, target);
        pb_dump_schedule(compilation, schedule, build.code.routines.count);
        pb_add_routine(compilation, &build, schedule);
    }
    build_machine_code(compilation, &build);
    pb_prepare_constants(compilation, &build);
    build.code.counter_bytes = build.emitted.counter_bytes;
    PB_PUSH(kept, compilation->program->targets, build.code);
}

static void drop_program(void *compilation) {
    pb_program_free(((pb_compilation *)compilation)->program);
}

void pb_compile_for(pb_compilation *compilation, const pb_graph *graph, pb_target_vector targets) {
    compilation->program = pb_program_new();
    if (!compilation->program) {
        pb_raise(compilation->arena, pb_out_of_memory());
    }
    pb_defer(compilation->arena, drop_program, compilation);
    compilation->program->arena.outer = compilation->arena;
    pb_declare_interface(compilation, graph);
    PB_EACH (target, targets) {
        add_target(compilation, graph, target);
    }
    pb_declare_folded(compilation, graph);
    pb_finish_constants(compilation, targets);
    pb_program_verify(compilation->arena, compilation->program, PB_INTERNAL);
    compilation->program->arena.outer = NULL;
}

typedef struct compile_call {
    pb_compilation compilation;
    const pb_graph *graph;
    pb_library library;
} compile_call;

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

static void compile(void *data) {
    compile_call *call = data;
    pb_compilation *compilation = &call->compilation;
    compilation->weight_mode = pb_weight_mode_from_options(compilation);
    compilation->weights_path = pb_options_get(compilation->options, "save_weights", NULL);
    compilation->files = pb_file_set_copy(compilation->arena, call->graph->files);
    check_outputs(compilation);
    pb_target_vector targets = pb_targets_from_options(compilation->arena, compilation->options);
    /* The caller's graph stays as it is, so other threads may compile it too. */
    compilation->indices = PB_NEW(compilation->arena, pb_index_pool, 1);
    *compilation->indices = pb_index_pool_clone(compilation->arena, call->graph->indices);
    const pb_graph *graph = pb_run_passes(compilation, call->graph);
    pb_text report = {.arena = compilation->arena};
    if (pb_asks_to_quantize(compilation->arena, compilation->options)) {
        graph = pb_run_passes(compilation, pb_quantize(graph, compilation->options, &report));
    }
    pb_tune(compilation, graph, targets);
    pb_compile_for(compilation, graph, targets);
    pb_program *program = compilation->program;
    program->arena.outer = compilation->arena;
    program->files = pb_file_set_copy(&program->arena, compilation->files);
    if (report.size > 0) {
        program->quantization = pb_duplicate_string(&program->arena, pb_text_string(&report));
    }
    program->arena.outer = NULL;
    if (compilation->library) {
        pb_library_write(compilation->library, compilation->program, compilation->options);
    }
}

/* To *program, or if that is NULL, to a library at `path`. */
static pb_error *compile_to(const pb_graph *graph, const pb_options *options, pb_program **program,
                            const char *path) {
    PB_RETURN_IF_ERROR(graph ? pb_error_copy(graph->error) : pb_out_of_memory());
    PB_RETURN_IF_ERROR(pb_options_verify(options, PB_FOR_COMPILE));

    pb_arena arena = {0};
    compile_call call = {
        {&arena, options, pb_options_get(options, "dump", NULL)}, graph, {&arena, path}};
    call.compilation.library = program ? NULL : &call.library;
    pb_error *error = pb_try(&arena, compile, &call);
    if (!error && program) {
        *program = call.compilation.program;
        call.compilation.program = NULL;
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
