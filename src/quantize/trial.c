#include "quantize/trial.h"

#include <string.h>

#include "base/text.h"
#include "runtime/context.h"

struct pb_trial {
    const pb_graph *graph;
    const pb_options *options;
    pb_graph_entry_point entry;
    pb_program *program;
    pb_context *context;
};

/* An input's tensor in a sample, or NULL. */
static const pb_constant_option *find_sample(const pb_options *options, const char *input,
                                             int32_t sample) {
    PB_EACH (given, options->samples) {
        if (strcmp(given->input, input) == 0 && sample-- == 0) {
            return given;
        }
    }
    return NULL;
}

int32_t pb_count_samples(const pb_graph *graph, const pb_options *options) {
    pb_value_vector inputs = graph->entries.items[0].inputs;
    int32_t count = 0;
    PB_EACH (given, options->samples) {
        const pb_node *input = NULL;
        PB_EACH (value, inputs) {
            const pb_node *node = pb_node_at(graph, *value);
            input = strcmp(node->name, given->input) == 0 ? node : input;
        }
        if (!input) {
            pb_fail(graph->arena, PB_INVALID, "a sample is for '%s', which is no input",
                    given->input);
        }
        if (input->type != given->type) {
            pb_fail(graph->arena, PB_INVALID, "a sample of '%s' is %s, but that input is %s",
                    given->input, pb_type_name(given->type), pb_type_name(input->type));
        }
        count += find_sample(options, given->input, count) != NULL;
    }
    PB_EACH (value, inputs) {
        const char *name = pb_node_at(graph, *value)->name;
        if (count > 0 && !find_sample(options, name, count - 1)) {
            pb_fail(graph->arena, PB_INVALID, "there are %d samples, but fewer of the input '%s'",
                    count, name);
        }
    }
    return count;
}

void pb_trial_end(pb_trial *trial) {
    pb_context_free(trial->context);
    pb_program_free(trial->program);
    trial->context = NULL;
    trial->program = NULL;
}

static void end_trial(void *trial) {
    pb_trial_end(trial);
}

/* Those that say how to compile for this machine, and not what for. */
static pb_options host_options(pb_arena *arena, const pb_options *options) {
    pb_options chosen = {.progress = options->progress, .progress_user = options->progress_user};
    PB_EACH (setting, options->settings) {
        if (strcmp(setting->key, "cache") == 0 || strcmp(setting->key, "jobs") == 0) {
            PB_PUSH(arena, chosen.settings, *setting);
        }
    }
    return chosen;
}

pb_trial *pb_trial_start(const pb_graph *graph, const pb_options *options, pb_value_vector values,
                         bool are_constants) {
    pb_arena *arena = graph->arena;
    pb_trial *trial = PB_NEW(arena, pb_trial, 1);
    *trial = (pb_trial){graph, options,
                        are_constants ? (pb_graph_entry_point){"main"} : graph->entries.items[0]};
    trial->entry.outputs = (pb_graph_entry_point){0}.outputs;
    PB_EACH (value, values) {
        PB_PUSH(arena, trial->entry.outputs,
                {pb_format(arena, "value %d", trial->entry.outputs.count), *value});
    }
    pb_graph part = *graph;
    part.entries.items = &trial->entry;
    part.entries.count = 1;
    part.variables.count = are_constants ? 0 : graph->variables.count;

    pb_defer(arena, end_trial, trial);
    pb_options chosen = host_options(arena, options);
    pb_raise_if(arena, pb_compile(&part, &chosen, &trial->program));
    pb_raise_if(arena, pb_context_create(trial->program, NULL, &trial->context));
    return trial;
}

const pb_buffer *pb_trial_run(pb_trial *trial, pb_arena *arena, int32_t sample) {
    const pb_graph_entry_point *entry = &trial->entry;
    pb_bytes *inputs = PB_NEW(arena, pb_bytes, entry->inputs.count);
    for (int32_t i = 0; i < entry->inputs.count; i++) {
        const pb_constant_option *given = find_sample(
            trial->options, pb_node_at(trial->graph, entry->inputs.items[i])->name, sample);
        pb_raise_if(arena,
                    pb_error_wrap(pb_set_shape(trial->context, 0, i, given->shape, given->rank),
                                  "sample %d", sample));
        inputs[i] = given->data;
    }
    return pb_run_in_arena(arena, trial->context, 0, inputs, (size_t)entry->inputs.count);
}
