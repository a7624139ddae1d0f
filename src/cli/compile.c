/* pb compile: imports a model, compiles it and saves the artifact or the library. */
#include <stdio.h>
#include <string.h>

#include "files.h"
#include "model.h"
#include "platform/standalone.h"

/* The library checks those that it writes while it compiles, but knows nothing of the files of
 * constants and samples, nor yet of the artifact. The others may lie in the dump's folder. */
static void declare_outputs(const arguments *call) {
    if (flag_value(call, "--dump")) {
        make_folder(flag_value(call, "--dump"));
    }
    declare_output(flag_value(call, "-o"), "the output of -o");
    if (flag_value(call, "--save-weights")) {
        declare_output(flag_value(call, "--save-weights"), "the output of --save-weights");
    }
}

/* A user who has given every range knows them. */
static void mention_typical_sizes(const pb_graph *graph) {
    char *text = NULL;
    require(pb_graph_describe(graph, "json", &text));
    const cJSON *dimensions = json_member(parse_description(text), "dimensions");
    const char *list = "";
    bool has_guess = false;
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, dimensions) {
        list = format_text("%s%s%s=%.0f", list, *list ? ", " : "", json_string(item, "name"),
                           json_number(item, "typical"));
        has_guess |= json_number(item, "maximum") == PB_UNBOUNDED;
    }
    if (has_guess) {
        printf("tuned for %s; other sizes work too, and --dim changes these\n", list);
    }
}

void compile_command(const arguments *call) {
    const char *form = flag_value(call, "--emit");
    bool is_library = form && strcmp(form, "lib") == 0;
    if (form && !is_library && strcmp(form, "artifact") != 0) {
        fail_usage("--emit is artifact or lib, not \"%s\"", form);
    }
    const pb_graph *graph = import_model(call->path, import_options(call));
    const pb_options *options = compile_options(call, 0);
    declare_outputs(call);
    pb_confine_temporary_files(&command_arena);
    if (is_library) {
        require(pb_compile_library(graph, options, flag_value(call, "-o")));
        clear_progress();
        mention_typical_sizes(graph);
        return;
    }
    pb_program *program = NULL;
    require(pb_compile(graph, options, &program));
    clear_progress();
    require(pb_save(keep_program(program), flag_value(call, "-o")));
    if (!is_stream(flag_value(call, "-o"))) { /* which may be standard output */
        mention_typical_sizes(graph);
    }
    if (flag_value(call, "--quantize")) {
        fputs(json_string(describe_program(program), "quantization"), stderr);
    }
}
