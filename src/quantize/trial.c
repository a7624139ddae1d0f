#include "quantize/trial.h"

#include <string.h>

#include "base/text.h"
#include "passes/rewrite.h"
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

void pb_refuse_sample(pb_arena *arena, const char *layer) {
    pb_fail(arena, PB_INVALID,
            "%s: on a sample, its input is not finite; mend the sample, or keep that layer", layer);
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

/* It has as many threads as compiling has. */
static pb_error *create_context(pb_program *program, const pb_options *options,
                                pb_context **context) {
    pb_option threads = {"threads", pb_options_get(options, "jobs", "0")};
    return pb_context_create(program, &(pb_options){.settings = {&threads, 1}}, context);
}

pb_trial *pb_trial_start(const pb_graph *graph, const pb_options *options, pb_value_vector values) {
    pb_arena *arena = graph->arena;
    pb_trial *trial = PB_NEW(arena, pb_trial, 1);
    *trial = (pb_trial){graph, options, graph->entries.items[0]};
    trial->entry.outputs = (pb_graph_entry_point){0}.outputs;
    PB_EACH (value, values) {
        PB_PUSH(arena, trial->entry.outputs,
                {pb_format(arena, "value %d", trial->entry.outputs.count), *value});
    }
    pb_graph part = *graph;
    part.entries.items = &trial->entry;
    part.entries.count = 1;

    pb_defer(arena, end_trial, trial);
    pb_options chosen = host_options(arena, options);
    pb_raise_if(arena, pb_compile(&part, &chosen, &trial->program));
    pb_raise_if(arena, create_context(trial->program, options, &trial->context));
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

/* ---- Constants ---- */

typedef struct constant {
    PB_VECTOR(pb_bytes) weights;
    int32_t entry; /* that computes it from those; -1 if it is the only one */
    pb_mappings mappings;
} constant;

struct pb_constant_reader {
    const pb_options *options;
    pb_program *program;
    constant *constants;
};

static pb_bytes bytes_of(const pb_graph *graph, pb_value weight) {
    const pb_node *node = pb_node_at(graph, weight);
    return (pb_bytes){node->data, (size_t)pb_value_size(graph, weight) * pb_type_size(node->type)};
}

static pb_value weight_to_input(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    if (node->kind != PB_NODE_WEIGHT) {
        return PB_NONE;
    }
    pb_graph *graph = rewrite->to;
    constant *own = ((constant **)rewrite->state)[graph->entries.count - 1];
    PB_PUSH(graph->arena, own->weights, bytes_of(rewrite->from, original));
    return pb_node_input(graph, pb_format(graph->arena, "weight %d", original), node->type,
                         &node->shape);
}

pb_constant_reader *pb_constant_reader_start(const pb_graph *graph, const pb_options *options,
                                             pb_value_vector constants) {
    pb_arena *arena = graph->arena;
    pb_constant_reader *reader = PB_NEW(arena, pb_constant_reader, 1);
    *reader = (pb_constant_reader){options, .constants = PB_NEW(arena, constant, constants.count)};
    constant **by_entry = PB_NEW(arena, constant *, constants.count);
    pb_graph part = *graph;
    part.entries = (pb_graph){0}.entries;
    part.variables.count = 0;
    for (int32_t i = 0; i < constants.count; i++) {
        constant *own = &reader->constants[i];
        *own = (constant){.entry = -1, .mappings = graph->mappings};
        if (pb_node_at(graph, constants.items[i])->kind == PB_NODE_WEIGHT) {
            PB_PUSH(arena, own->weights, bytes_of(graph, constants.items[i]));
            continue;
        }
        own->entry = part.entries.count;
        by_entry[own->entry] = own;
        pb_graph_entry_point entry = {pb_format(arena, "constant %d", i)};
        PB_PUSH(arena, entry.outputs, {"elements", constants.items[i]});
        PB_PUSH(arena, part.entries, entry);
    }
    if (part.entries.count > 0) {
        pb_graph *computing =
            pb_rewrite_graph(arena, graph->indices, &part, weight_to_input, by_entry);
        pb_options chosen = host_options(arena, options);
        pb_raise_if(arena, pb_compile(computing, &chosen, &reader->program));
        pb_adopt_program(arena, reader->program);
    }
    return reader;
}

static void drop_pages(void *data) {
    const constant *own = data;
    PB_EACH (weight, own->weights) {
        pb_file_drop_pages(own->mappings, *weight);
    }
}

/* Each has a context of its own, since a context keeps its copies of unaligned inputs. */
const void *pb_read_constant(const pb_constant_reader *reader, pb_arena *arena, int32_t number) {
    constant *own = &reader->constants[number];
    pb_defer(arena, drop_pages, own);
    if (own->entry < 0) {
        return own->weights.items[0].data;
    }
    pb_context *context;
    pb_raise_if(arena, create_context(reader->program, reader->options, &context));
    pb_adopt_context(arena, context);
    return pb_run_in_arena(arena, context, own->entry, own->weights.items,
                           (size_t)own->weights.count)
        ->data;
}
