/* pb compile: imports a model, compiles it and saves the artifact. */
#include "model.h"

void compile_command(const arguments *call) {
    const pb_graph *graph = import_model(call->path, import_options(call));
    pb_program *program = NULL;
    require(pb_compile(graph, options_from_flags(call, FOR_COMPILE), &program));
    clear_progress();
    require(pb_save(keep_program(program), flag_value(call, "-o")));
}
