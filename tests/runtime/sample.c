#include "runtime/sample.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "platform/file.h"
#include "platform/processor.h"

enum {
    SYMBOL_N,
    SYMBOL_COUNT,
    SYMBOL_ITERATION
};
enum {
    KERNEL_ADD,
    KERNEL_SUBTRACT,
    KERNEL_GATHER,
    KERNEL_ACCUMULATE
};
enum {
    CONSTANT_BIAS,
    CONSTANT_TOTAL,
    CONSTANT_SAME_BIAS,
    CONSTANT_EMPTY
};

enum {
    ZERO,
    ONE,
    TWO,
    THREE,
    FOUR,
    EIGHT,
    MINUS_TWO,
    THOUSAND,
    N,
    COUNT,
    ITERATION,
    N_BYTES,
    COUNT_BYTES,
    N_PLUS_ONE,
    N_MINUS_TWO,
    SCALAR = -1 /* no slot: a tensor of rank 0 */
};

static const pb_formula formulas[] = {
    [ZERO] = {PB_FORMULA_CONSTANT, 0},
    [ONE] = {PB_FORMULA_CONSTANT, 1},
    [TWO] = {PB_FORMULA_CONSTANT, 2},
    [THREE] = {PB_FORMULA_CONSTANT, 3},
    [FOUR] = {PB_FORMULA_CONSTANT, 4},
    [EIGHT] = {PB_FORMULA_CONSTANT, 8},
    [MINUS_TWO] = {PB_FORMULA_CONSTANT, -2},
    [THOUSAND] = {PB_FORMULA_CONSTANT, 1000},
    [N] = {PB_FORMULA_SYMBOL, SYMBOL_N},
    [COUNT] = {PB_FORMULA_SYMBOL, SYMBOL_COUNT},
    [ITERATION] = {PB_FORMULA_SYMBOL, SYMBOL_ITERATION},
    [N_BYTES] = {PB_FORMULA_MUL, N, FOUR},
    [COUNT_BYTES] = {PB_FORMULA_MUL, COUNT, FOUR},
    [N_PLUS_ONE] = {PB_FORMULA_ADD, N, ONE},
    [N_MINUS_TWO] = {PB_FORMULA_ADD, N, MINUS_TWO},
};

/* Sets a vector to these items. */
#define FILL(vector, ...)                                                                          \
    do {                                                                                           \
        const __typeof__(*(vector).items) given[] = {__VA_ARGS__};                                 \
        (vector).items = pb_duplicate(arena, given, PB_COUNT(given), sizeof *given);               \
        (vector).count = (vector).capacity = PB_COUNT(given);                                      \
    } while (0)

#define AT(region, number) ((pb_place){PB_REGION_##region, (number), ZERO})
#define POINTER(region, number) ((pb_argument){PB_ARGUMENT_POINTER, AT(region, number)})

static pb_port port(const char *name, pb_type type, pb_slot size) {
    return (pb_port){name, type, size != SCALAR, {size}, {size == COUNT ? N : size}, -1};
}

static pb_argument integer(pb_arena *arena, pb_slot slot) {
    pb_argument argument = {PB_ARGUMENT_INTEGER};
    FILL(argument.slots, slot);
    return argument;
}

static pb_step launch(const char *label, int32_t kernel, pb_slot tasks) {
    return (pb_step){
        PB_STEP_LAUNCH, label, {kernel, {tasks, ONE, ONE}, .operations = tasks, .bytes = EIGHT}};
}

static pb_step copy(pb_place to, pb_place from, pb_slot bytes) {
    return (pb_step){PB_STEP_COPY, "a copy", .from = from, .to = to, .value = bytes};
}

static void add_entries(pb_arena *arena, pb_program *program) {
    FILL(program->entries, {"add"}, {"pad"}, {"gather"}, {"prefix"}, {"control"}, {"mask"});
    pb_signature *entries = program->entries.items;
    pb_port x = port("x", PB_F32, N);
    FILL(entries[SAMPLE_ADD].inputs, x, port("y", PB_F32, N));
    FILL(entries[SAMPLE_ADD].outputs, port("sum", PB_F32, N), port("difference", PB_F32, N));
    FILL(entries[SAMPLE_PAD].inputs, x, port("wider", PB_F32, N_PLUS_ONE),
         port("fixed", PB_F32, THREE));
    FILL(entries[SAMPLE_GATHER].inputs, x, port("index", PB_I64, SCALAR));
    FILL(entries[SAMPLE_GATHER].outputs, port("element", PB_F32, SCALAR));
    FILL(entries[SAMPLE_PREFIX].inputs, x, port("count", PB_I64, SCALAR));
    FILL(entries[SAMPLE_PREFIX].outputs, port("prefix", PB_F32, COUNT));
    FILL(entries[SAMPLE_CONTROL].inputs, port("flag", PB_BOOL, SCALAR),
         port("trips", PB_I64, SCALAR));
    FILL(entries[SAMPLE_CONTROL].outputs, port("total", PB_I64, SCALAR));
    FILL(entries[SAMPLE_MASK].inputs, port("mask", PB_BOOL, N));
    FILL(entries[SAMPLE_MASK].outputs, port("a \"copy\"\n\\ \xc3\xa9", PB_BOOL, N));
    FILL(program->variables, port("total", PB_I64, SCALAR), port("flags", PB_BOOL, TWO));
    program->variables.items[0].initial = CONSTANT_TOTAL;
}

static pb_step accumulate(pb_arena *arena, pb_slot amount) {
    pb_step step = launch("accumulate", KERNEL_ACCUMULATE, ONE);
    FILL(step.launch.arguments, POINTER(VARIABLE, 0), integer(arena, amount));
    return step;
}

static void add_steps(pb_arena *arena, pb_routine *routines) {
    pb_step add = launch("layer/add", KERNEL_ADD, N);
    pb_step deliver = copy(AT(OUTPUT, 0), AT(WORKSPACE, 0), N_BYTES);
    pb_step subtract = launch("layer/subtract", KERNEL_SUBTRACT, N);
    FILL(add.launch.arguments, POINTER(INPUT, 0), POINTER(INPUT, 1),
         POINTER(CONSTANT, CONSTANT_SAME_BIAS), POINTER(WORKSPACE, 0));
    FILL(deliver.after, 0);
    FILL(subtract.launch.arguments, POINTER(INPUT, 0), POINTER(INPUT, 1), POINTER(OUTPUT, 1));
    FILL(routines[SAMPLE_ADD].steps, add, deliver, subtract);
    routines[SAMPLE_ADD].workspace_bytes = N_BYTES;

    FILL(routines[SAMPLE_PAD].steps, {PB_STEP_CHECK, "pad: n is under 2", .value = N_MINUS_TWO});

    pb_step gather = launch("gather", KERNEL_GATHER, ONE);
    FILL(gather.launch.arguments, POINTER(INPUT, 0), POINTER(INPUT, 1), integer(arena, N),
         POINTER(OUTPUT, 0), POINTER(STATUS, 0));
    FILL(routines[SAMPLE_GATHER].steps, gather);

    FILL(routines[SAMPLE_PREFIX].steps,
         {PB_STEP_READ, "prefix", .from = AT(INPUT, 1), .value = N, .symbol = SYMBOL_COUNT},
         copy(AT(OUTPUT, 0), AT(INPUT, 0), COUNT_BYTES));

    FILL(routines[SAMPLE_CONTROL].steps,
         {PB_STEP_BRANCH, "if", .from = AT(INPUT, 0), .lengths = {2, 1}},
         {PB_STEP_LOOP, "loop", .from = AT(INPUT, 0), .to = AT(INPUT, 1),
          .symbol = SYMBOL_ITERATION, .lengths = {1}},
         accumulate(arena, ITERATION), accumulate(arena, THOUSAND),
         copy(AT(OUTPUT, 0), AT(VARIABLE, 0), EIGHT));

    FILL(routines[SAMPLE_MASK].steps, copy(AT(OUTPUT, 0), AT(INPUT, 0), N));
}

static pb_bytes constant(pb_program *program, const void *data, size_t size) {
    return (pb_bytes){memcpy(pb_program_allocate_constant(program, size), data, size), size};
}

static void build(void *data) {
    pb_program *program = data;
    pb_arena *arena = &program->arena;
    FILL(program->symbols, {"n", true, 0, 4, SAMPLE_MAXIMUM},
         {"count", false, 0, 0, SAMPLE_MAXIMUM}, {"iteration", false, 0, 0, INT64_MAX - 1});
    for (int32_t slot = 0; slot < PB_COUNT(formulas); slot++) {
        PB_PUSH(arena, program->formulas, formulas[slot]);
    }
    float bias = 0.5F;
    int64_t total = 100;
    FILL(program->constants, constant(program, &bias, sizeof bias),
         constant(program, &total, sizeof total), constant(program, &bias, sizeof bias),
         constant(program, "", 0));
    add_entries(arena, program);

    const char *architecture = pb_host_architecture();
    pb_program_target target = {pb_format(arena, "cpu:%s", architecture), "cpu", architecture,
                                "cc"};
    FILL(target.modules, pb_file_map(arena, SAMPLE_KERNELS, NULL));
    FILL(target.kernels, {"add", .traits.scratch_bytes = sizeof(float)}, {"subtract"}, {"gather"},
         {"accumulate"});
    FILL(target.faults, "gather: an index is out of range");
    for (int32_t entry = 0; entry < program->entries.count; entry++) {
        PB_PUSH(arena, target.routines, (pb_routine){.workspace_bytes = ZERO});
    }
    add_steps(arena, target.routines.items);
    PB_PUSH(arena, program->targets, target);
    pb_program_verify(arena, program, PB_INTERNAL);
}

pb_program *sample_program(void) {
    PB_LOCAL_ARENA(arena);
    pb_program *program = pb_program_new(&arena);
    assert_ok(pb_try(&arena, build, program));
    return pb_program_retain(program);
}

pb_program_target *sample_add_target(pb_program *program, const char *backend,
                                     const char *architecture) {
    pb_program_target target = program->targets.items[0];
    target.name = pb_format(&program->arena, "%s:%s", backend, architecture);
    target.backend = backend;
    target.architecture = architecture;
    PB_PUSH(&program->arena, program->targets, target);
    return &program->targets.items[program->targets.count - 1];
}

pb_options *options_with(const char *key, const char *value) {
    pb_options *options = pb_options_create();
    pb_options_set(options, key, value);
    return options;
}

pb_context *sample_context(const char *threads) {
    pb_program *program = sample_program();
    pb_options *options = options_with("threads", threads);
    pb_context *context;
    assert_ok(pb_context_create(program, options, &context));
    pb_options_free(options);
    pb_program_free(program);
    return context;
}

static pb_error *add_in(pb_context *context, int64_t n, float *memory) {
    float *x = memory;
    float *y = x + n;
    float *sum = y + n;
    float *difference = sum + n;
    for (int64_t i = 0; i < n; i++) {
        x[i] = (float)(3 * i);
        y[i] = (float)(i + 1);
    }
    size_t size = (size_t)n * sizeof(float);
    PB_RETURN_IF_ERROR(pb_set_shape(context, SAMPLE_ADD, 0, &n, 1));
    PB_RETURN_IF_ERROR(pb_run(context, SAMPLE_ADD, (pb_bytes[]){{x, size}, {y, size}}, 2,
                              (pb_buffer[]){{sum, size}, {difference, size}}, 2));
    for (int64_t i = 0; i < n; i++) {
        if (sum[i] != (float)(4 * i) + 1.5F || difference[i] != (float)(2 * i - 1)) {
            return pb_error_new(PB_INTERNAL, "element %d is wrong", (int)i);
        }
    }
    return NULL;
}

pb_error *sample_add(pb_context *context, int64_t n) {
    float *memory = calloc(4 * (size_t)n + 1, sizeof(float));
    pb_error *error = memory ? add_in(context, n, memory) : pb_out_of_memory();
    free(memory);
    return error;
}

pb_error *sample_control(pb_context *context, bool flag, int64_t trips, int64_t *total) {
    return pb_run(context, SAMPLE_CONTROL, (pb_bytes[]){{&flag, 1}, {&trips, sizeof trips}}, 2,
                  &(pb_buffer){total, sizeof *total}, 1);
}
