/* Runs a model on the reference interpreter, to tell a fault of the importer or of an op from one
 * of the compiler.
 *
 *     onnx_interpret MODEL FOLDER [input NAME FILE.pb | constant NAME FILE.pb | option KEY
 * VALUE]...
 *
 * The elements of output N go to FOLDER/N, and its type and shape to a line of standard output.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "platform/file.h"
#include "support/interpreted.h"

enum {
    MODEL = 1,
    FOLDER,
    FIRST_TRIPLE
};

typedef struct job {
    pb_arena arena;
    int word_count;
    char **words;
    pb_options *options;
    pb_graph *graph;
} job;

static pb_array read_tensor(pb_arena *arena, const char *path) {
    pb_array array = {0};
    size_t rank = PB_MAX_RANK;
    pb_buffer elements;
    pb_raise_if(arena, pb_onnx_tensor_read(path, &array.type, array.shape, &rank, &elements));
    array.data = pb_adopt(arena, elements.data);
    array.rank = (int32_t)rank;
    array.count = (int64_t)(elements.size / pb_type_size(array.type));
    return array;
}

static void set_options(job *work) {
    for (int i = FIRST_TRIPLE; i < work->word_count; i += 3) {
        char **triple = &work->words[i];
        if (strcmp(triple[0], "option") == 0) {
            pb_options_set(work->options, triple[1], triple[2]);
        } else if (strcmp(triple[0], "constant") == 0) {
            pb_array array = read_tensor(&work->arena, triple[2]);
            pb_options_set_constant(work->options, triple[1], array.type, array.shape,
                                    (size_t)array.rank, array.data,
                                    (size_t)array.count * pb_type_size(array.type));
        }
    }
}

static pb_array read_input(job *work, const char *name) {
    for (int i = FIRST_TRIPLE; i < work->word_count; i += 3) {
        if (strcmp(work->words[i], "input") == 0 && strcmp(work->words[i + 1], name) == 0) {
            return read_tensor(&work->arena, work->words[i + 2]);
        }
    }
    pb_fail(&work->arena, PB_INVALID, "the input '%s' is not given", name);
}

static void write_output(job *work, int32_t number, const pb_array *output) {
    pb_bytes elements = {output->data, (size_t)output->count * pb_type_size(output->type)};
    const char *path = pb_format(&work->arena, "%s/%d", work->words[FOLDER], number);
    pb_raise_if(&work->arena, pb_file_replace(path, &elements, 1, false));
    printf("%d", output->type);
    for (int32_t axis = 0; axis < output->rank; axis++) {
        printf(" %" PRId64, output->shape[axis]);
    }
    printf("\n");
}

static void verify(void *graph) {
    pb_graph_verify(graph);
}

static void run(void *data) {
    job *work = data;
    pb_graph *graph = work->graph;
    set_options(work);
    pb_import(graph, work->words[MODEL], work->options);
    pb_raise_if(&work->arena, pb_error_copy(pb_graph_error(graph)));
    pb_raise_if(&work->arena, pb_try(graph->arena, verify, graph));
    const pb_graph_entry_point *entry = &graph->entries.items[0];
    pb_array *inputs = PB_NEW(&work->arena, pb_array, entry->inputs.count);
    for (int32_t i = 0; i < entry->inputs.count; i++) {
        inputs[i] = read_input(work, pb_node_at(graph, entry->inputs.items[i])->name);
    }
    const pb_array *outputs = interpret_entry(&work->arena, graph, inputs, NULL);
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        write_output(work, i, &outputs[i]);
    }
}

/* The exit status is the error's code. */
int main(int word_count, char **words) {
    if (word_count < FIRST_TRIPLE || (word_count - FIRST_TRIPLE) % 3 != 0) {
        fprintf(stderr,
                "usage: onnx_interpret MODEL FOLDER [input|constant|option NAME VALUE]...\n");
        return PB_INVALID;
    }
    job work = {{0}, word_count, words, pb_options_create(), pb_graph_create()};
    pb_error *error = pb_try(&work.arena, run, &work);
    pb_code code = pb_error_code(error);
    if (error) {
        fprintf(stderr, "%s\n", pb_error_message(error));
    }
    pb_error_free(error);
    pb_graph_free(work.graph);
    pb_options_free(work.options);
    pb_arena_release(&work.arena);
    return code;
}
