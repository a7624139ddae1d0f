/* Trains the artifact of digits_compile up to a number of steps, with the runtime alone. It goes on
 * from the checkpoint if there is one, and saves it at the end.
 *
 *     digits_train ARTIFACT DIGITS.csv CHECKPOINT STEPS
 *
 * Each line of the data is 64 pixels and the digit. Every fifth is held out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"
#include "digits.h"

enum {
    HELD_OUT = 5
};

typedef struct example {
    float pixels[SIDE * SIDE];
    int64_t digit;
} example;

static example *read_examples(const char *path, size_t *count) {
    pb_buffer file = read_file(path);
    example *all = allocate(file.size / (size_t)(SIDE * SIDE) + 1, sizeof *all);
    char *cursor = file.data;
    for (*count = 0; *cursor; ++*count) {
        for (int i = 0; i <= SIDE * SIDE; i++) {
            char *start = cursor;
            long number = strtol(start, &cursor, 10);
            if (cursor == start) {
                die("%s: line %zu is not %d numbers", path, *count + 1, SIDE * SIDE + 1);
            }
            cursor += strspn(cursor, ",\r\n");
            if (i < SIDE * SIDE) {
                all[*count].pixels[i] = (float)number;
            }
            all[*count].digit = number;
        }
    }
    if (*count < HELD_OUT) {
        die("%s has too few lines", path);
    }
    free(file.data);
    return all;
}

/* The batch depends on the step alone, so a run that is resumed sees the same ones. */
static void train_once(pb_context *context, int32_t entry, const example *all, size_t count,
                       int64_t step) {
    float images[BATCH][SIDE * SIDE];
    int64_t labels[BATCH];
    uint64_t state = (uint64_t)step * BATCH;
    for (int i = 0; i < BATCH;) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        size_t chosen = (state >> 32) % count;
        if (chosen % HELD_OUT != 0) {
            memcpy(images[i], all[chosen].pixels, sizeof images[i]);
            labels[i++] = all[chosen].digit;
        }
    }
    float loss;
    const pb_bytes inputs[] = {{images, sizeof images}, {labels, sizeof labels}};
    require(pb_run(context, entry, inputs, 2, &(pb_buffer){&loss, sizeof loss}, 1));
    if (step % 100 == 0) {
        printf("step %lld: the loss is %.4f\n", (long long)step, loss);
    }
}

static void judge(pb_context *context, int32_t entry, const example *all, size_t count) {
    int right = 0;
    int asked = 0;
    for (size_t i = 0; i < count; i += HELD_OUT, asked++) {
        int64_t digit;
        require(pb_run(context, entry, &(pb_bytes){all[i].pixels, sizeof all[i].pixels}, 1,
                       &(pb_buffer){&digit, sizeof digit}, 1));
        right += digit == all[i].digit;
    }
    printf("%d of %d held-out digits are right\n", right, asked);
}

int main(int argument_count, char **arguments) {
    if (argument_count != 5) {
        die("usage: digits_train ARTIFACT DIGITS.csv CHECKPOINT STEPS");
    }
    const char *checkpoint = arguments[3];
    size_t count;
    example *all = read_examples(arguments[2], &count);
    pb_program *program = NULL;
    pb_context *context = NULL;
    require(pb_load(arguments[1], NULL, &program));
    require(pb_context_create(program, NULL, &context));
    if (access(checkpoint, F_OK) == 0) {
        require(pb_variables_load(context, checkpoint));
    }

    int64_t step;
    require(pb_variable_read(context, pb_tensor_find(program, 0, PB_VARIABLE, "step"), &step,
                             sizeof step));
    for (int64_t end = strtoll(arguments[4], NULL, 10); step < end; step++) {
        train_once(context, pb_entry_find(program, "train"), all, count, step);
    }
    require(pb_variables_save(context, checkpoint));
    judge(context, pb_entry_find(program, "predict"), all, count);
    pb_context_free(context);
    pb_program_free(program);
    free(all);
    return 0;
}
