/* Runs any artifact on files of raw elements, linked only with the runtime:
 *
 *     runner ARTIFACT INPUT_FILE... OUTPUT_FILE...
 *
 * It learns the number, types and shapes of the tensors from the artifact. Symbolic dimensions keep
 * their typical sizes. For a classifier, the position of an output's greatest element is the class.
 */
#include <stdio.h>
#include <stdlib.h>

#include "common.h"

enum {
    ENTRY = 0
};

static size_t output_size(const pb_program *program, pb_context *context, int32_t output) {
    size_t rank = pb_tensor_rank(program, ENTRY, PB_OUTPUT, output);
    int64_t *shape = allocate(rank, sizeof *shape);
    require(pb_get_shape(context, ENTRY, PB_OUTPUT, output, shape, rank));
    size_t size = pb_type_bits(pb_tensor_type(program, ENTRY, PB_OUTPUT, output)) / 8;
    for (size_t axis = 0; axis < rank; axis++) {
        size *= shape[axis];
    }
    free(shape);
    return size;
}

static void print_greatest(const char *name, const float *elements, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        if (elements[i] > elements[best]) {
            best = i;
        }
    }
    printf("%s: the greatest of %zu elements is %g, at %zu\n", name, count, elements[best], best);
}

int main(int count, char **arguments) {
    if (count < 2) {
        die("usage: runner ARTIFACT INPUT_FILE... OUTPUT_FILE...");
    }
    pb_program *program = NULL;
    pb_context *context = NULL;
    require(pb_load(arguments[1], NULL, &program));
    require(pb_context_create(program, NULL, &context));

    int32_t input_count = pb_tensor_count(program, ENTRY, PB_INPUT);
    int32_t output_count = pb_tensor_count(program, ENTRY, PB_OUTPUT);
    if (count != 2 + input_count + output_count) {
        die("%s needs files for %d inputs and %d outputs", arguments[1], input_count, output_count);
    }
    char **input_paths = arguments + 2;
    char **output_paths = input_paths + input_count;

    pb_bytes *inputs = allocate(input_count, sizeof *inputs);
    pb_buffer *outputs = allocate(output_count, sizeof *outputs);
    for (int32_t i = 0; i < input_count; i++) {
        pb_buffer contents = read_file(input_paths[i]);
        inputs[i] = (pb_bytes){contents.data, contents.size};
    }
    for (int32_t i = 0; i < output_count; i++) {
        size_t size = output_size(program, context, i);
        outputs[i] = (pb_buffer){allocate(size, 1), size};
    }

    require(pb_run(context, ENTRY, inputs, input_count, outputs, output_count));

    for (int32_t i = 0; i < output_count; i++) {
        size_t size = output_size(program, context, i); /* less now, if it depends on the data */
        write_file(output_paths[i], outputs[i].data, size);
        if (pb_tensor_type(program, ENTRY, PB_OUTPUT, i) == PB_F32 && size > 0) {
            print_greatest(pb_tensor_name(program, ENTRY, PB_OUTPUT, i), outputs[i].data,
                           size / sizeof(float));
        }
        free(outputs[i].data);
    }
    for (int32_t i = 0; i < input_count; i++) {
        free((void *)inputs[i].data);
    }
    free(inputs);
    free(outputs);
    pb_context_free(context);
    pb_program_free(program);
    return 0;
}
