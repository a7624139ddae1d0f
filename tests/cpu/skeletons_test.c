/* Each path through the CPU's skeletons, against the interpreter, in every variant.
 *
 * Shapes are chosen to leave partial vectors, tiles and blocks. Tensors end at a forbidden page, so
 * a stray access is a crash; and one thread must give the same bits as several. */
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"
#include "cpu/variants.h"
#include "graph/interpret.h"
#include "support/random.h"

/* Operands are inputs such as f32[2,n], weights such as =f32[3], or integers such as [0,1]. */
typedef struct example {
    const char *op, *operands, *attributes;
    int32_t launches; /* 0 where the choice may go either way */
    const char *then; /* an op on the result */
    bool has_blocks;  /* of bytes, which multiply activations that rounding does not change */
} example;

static const example examples[] = {
    {"add", "f32[5,37] f32[37]", "", 1, "tanh"},
    {"mul", "f16[n,3] f16[n,1]", "", 1},
    {"sub", "i64[70,n] i64[n]", "", 1},
    {"less", "u8[3,1001] u8[3,1001]", "", 1},
    {"less", "f32[3,n] f32[n]", "", 1, "not"},
    {"equal", "i64[5,37] i64[37]", "", 1},
    {"floor_div", "i64[3,n] i64[n]", "", 1},
    {"mod", "i16[5,37] i16[37]", "", 1},
    {"transpose", "f32[3,301,150]", "perm=0,2,1", 1},
    {"gather", "f32[9,77] [8,0,3,3]", "", 1},
    {"trilu", "f32[40,n]", "upper=0", 1},
    {"pad", "f32[3,n] [0,5,0,2]", "mode=wrap", 1},
    {"pad", "f64[3,45] [0,11,0,9]", "mode=reflect", 1},

    /* Registers full of bytes. */
    {"max", "i8[2,2101] i8[2101]", "", 1, "abs"},
    {"mul", "u8[n,64] u8[n,1]", "", 1},
    {"xor", "bool[2101] bool[2101]", "", 1},
    {"slice", "u8[3,2101] [-1] [-9999] [1] [-1]", "", 1},

    /* Lanes that are shuffled to and from memory. */
    {"slice", "f32[3,n] [-1] [-9999] [1] [-1]", "", 1},
    {"slice", "f16[63] [0] [63] [0] [2]", "", 1},
    {"slice", "i64[3,94] [-1] [-9999] [1] [-3]", "", 1},
    {"transpose", "u8[3,n]", "", 1},
    {"add", "f32[n,2] f32[2]", "", 1},

    {"cum_prod", "f64[21,40] [1]", "", 1},
    {"cum_sum", "f32[40,21] [0]", ""},
    {"top_k", "f32[5,n] [1]", "largest=0"},
    {"top_k", "i8[40,77] [30]", ""},
    {"top_k", "f64[33,700] [700]", "", 1},
    {"top_k", "f16[1,40001] [40001]", "", 4},
    {"top_k", "f32[1,40001] [20]", "", 3},
    {"top_k", "i64[300,5] [300]", "axis=0", 1},
    {"arg_max", "f32[7,n]", "axis=1", 1},
    {"arg_min", "f64[70001]", "select_last_index=1", 2},
    {"arg_max", "u8[50,1037]", "axis=0", 1},
    {"hardmax", "f32[9,41]", "", 2},

    {"softmax", "f32[7,197]", "", 1},
    {"softmax", "f64[5,n]", "", 1},
    {"softmax", "f32[n,43]", "axis=0", 1},
    {"layer_normalization", "bf16[3,n] bf16[n]", "", 1},
    {"reduce_max", "i16[5,6,35] [0,2]", "", 1},
    {"arg_max", "f64[9,100]", "axis=1", 1},
    {"max_pool", "f32[1,19,12,12]", "kernel_shape=3,3 strides=2,2 pads=1,1,1,1", 1},
    {"conv", "f32[1,20,9,21] =f32[20,1,3,3]", "group=20 pads=1,1,1,1", 0, "relu"},
    {"reduce_l1", "f32[300000]", "", 3},
    {"log_softmax", "f32[2,70001]", ""},
    {"dynamic_quantize_linear", "f32[70,2001]", "", 4},
    {"reduce_sum", "i32[9000,20] [0]", "", 3},
    {"reduce_max", "i32[1001,601] [0]", "", 3},

    {"dft", "f32[n,400,1]", "onesided=1", 1},
    {"dft", "f64[11,33,2]", "inverse=1 onesided=1", 1},
    {"dft", "f32[3,63,1]", "onesided=1", 1},
    {"dft", "f32[1,6144,2]", "inverse=1"},

    {"matmul", "f32[49,70] =f32[70,53]", "", 1, "gelu"},
    {"matmul", "f32[13,5001] =f32[5001,50]", "", 1},
    {"matmul", "f32[1,300] =f32[300,700]", "", 1},
    {"matmul", "f16[1,131] =f16[131,1061]", "", 1, "relu"},
    {"matmul", "bf16[1,131] =bf16[131,1061]", ""},
    {"matmul", "f32[531,272] f32[272]", "", 1},
    {"matmul", "f32[n,40] =f32[40,100]", "", 1},
    {"matmul", "f32[3,2,9,20] =f32[2,20,17]", "", 1},
    {"matmul", "=f32[70,33] f32[33,3]", "", 1},
    {"matmul", "f32[2,37,2100] f32[2,2100,75]", "", 1},
    {"matmul", "f32[n,n] f32[n,n]", "", 1},
    {"matmul", "f32[50,301] f32[301]", "", 1},
    {"matmul", "f16[11,4003] =f16[4003,40]", "", 1},
    {"matmul", "f16[40,1500] =f16[1500,70]", "", 1},
    {"conv", "bf16[1,40,9,9] =bf16[21,40,3,3]", "pads=1,1,1,1 strides=1,2"},
    {"matmul", "bf16[20,n] bf16[n,20]", "", 1},
    {"matmul", "f64[17,30] =f64[30,19]", "", 1},
    {"matmul", "i32[17,30] i32[30,19]", "", 1},
    {"gemm", "f32[45,23] f32[29,45]", "transA=1 transB=1", 1},
    {"conv", "f32[2,3,23,23] =f32[24,3,7,7]", "strides=2,2 pads=3,3,3,3", 2, "relu"},
    {"conv", "f32[1,500,7,7] =f32[30,500,3,3]", "strides=2,2 pads=1,1,1,1", 2},
    {"conv", "f32[1,32,n] f32[12,16,5]", "group=2 dilations=2 pads=4,4"},

    /* Planar convolutions, which need no change of layout. */
    {"conv", "f32[2,24,21,37] =f32[21,8,3,3] =f32[21]", "group=3 pads=1,1,1,1", 1, "relu"},
    {"conv", "f32[1,70,n,150] f32[3,70,3,2]", "strides=2,1 dilations=1,3 pads=1,0,1,2", 1},
    {"conv", "f16[1,6,5,9,40] =f16[10,3,2,3,3]", "group=2 strides=1,1,2 pads=0,1,1,1,1,1", 1},
    {"conv", "f32[2,9,11,n] =f32[9,1,7,7]", "group=9 pads=3,3,3,3", 1},

    /* A change of layout, Winograd's three, and the one that waits for an alarm. */
    {"conv", "f32[2,64,22,19] =f32[50,64,3,3] =f32[50]", "pads=1,1,1,1", 5, "relu"},
    {"conv", "f32[1,128,8,8] =f32[144,128,3,3]", ""},
    {"conv", "f32[1,64,n,30] =f32[64,64,3,3]", "pads=2,0,0,2", 5},
    {"conv", "f16[1,64,15,22] =f16[40,64,3,3]", "pads=1,1,1,1", 5},

    {"attention", "f32[1,3,50,32] f32[1,3,50,32] f32[1,3,50,32]", "", 1},
    {"attention", "f32[1,1,301,20] f32[1,1,301,20] f32[1,1,301,11]", "is_causal=1", 1},
    {"attention", "f16[2,4,1,64] f16[2,2,n,64] f16[2,2,n,64]", "", 1},
    {"attention", "f32[1,2,3,20] f32[1,2,301,20] f32[1,2,301,11] bool[3,301]", "", 1},
    {"attention", "f32[1,3,n,76] f32[1,1,40,76] f32[1,1,40,76]", "", 1},
    {"attention", "f32[1,2,n,16] f32[1,2,n,16] f32[1,2,n,16] f32[n,n]", "", 1},
    {"attention", "f32[1,2,9,8] f32[1,2,5,8] f32[1,2,5,8] bool[9,5]", ""},
};

/* Those that dot-product instructions take. */
static const example dot_examples[] = {
    {"matmul_integer", "u8[70,1400] =i8[1400,75]", ""},
    {"matmul_integer", "i8[n,36] =i8[36,40]", ""},
    {"matmul_integer", "u8[2,9,100] i8[2,100,33]", ""},
    {"conv_integer", "u8[1,24,9,7] =i8[40,24,3,3]", "pads=1,1,1,1"},
    {"conv_integer", "u8[1,62,21,n] =i8[75,62,3,3]", "pads=1,0,1,2"},
    {"matmul", "bf16[45,1210] =bf16[1210,50]", ""},
    {"matmul", "bf16[2,64] =bf16[64,100]", ""},
    {"conv", "bf16[1,80,n,5] =bf16[33,80,3,3]", "pads=1,1,1,1 strides=2,1"},
};

/* Each width of code, and each of the skeleton's two ways to multiply. */
static const example block_examples[] = {
    {"matmul_blocks", "f32[n,256] =u8[139,144]", "format=q4_0 accuracy_level=4", 2, "relu", true},
    {"matmul_blocks", "f32[15,256] =u8[72,272]", "format=q8_0 accuracy_level=4", 2, NULL, true},
    {"matmul_blocks", "f32[13,256] =u8[96,210]", "format=q6_k accuracy_level=4", 2, NULL, true},
    {"matmul_blocks", "f32[13,256] =u8[101,176]", "format=q5_k", 1, NULL, true},
};

enum {
    TYPICAL_SIZE = 24,
    LARGEST_SIZE = 300,

    /* Variants other than this machine's own each take one example in so many. */
    SAMPLING = 13,
    BLOCK_SAMPLING = 23, /* of the pairs of a variant and one of those examples */
};

static const int64_t sizes[] = {1, 16, 77, 291};

static void fill(pb_type type, void *data, int64_t count, uint64_t *seed) {
    for (int64_t i = 0; i < count; i++) {
        pb_bits bits = pb_type_is(type, PB_FLOAT) ? pb_bits_from_real(type, random_real(seed))
                       : type == PB_BOOL
                           ? random_one_in(seed, 3)
                           : pb_bits_from_integer(type, random_between(seed, -100, 100));
        pb_bits_store(type, data, i, bits);
    }
}

/* Without bit 6, any two bytes are an f16 below 2. Floats become whole, and each 16 reach 127. */
static void suit_blocks(pb_type type, void *data, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (type == PB_U8) {
            ((uint8_t *)data)[i] &= ~(1 << 6);
        } else {
            float whole = roundf(((float *)data)[i] * INT8_MAX);
            ((float *)data)[i] = i % 16 == 5 ? copysignf(INT8_MAX, whole) : fmodf(whole, INT8_MAX);
        }
    }
}

static pb_value add_operand(pb_arena *arena, pb_graph *graph, pb_dim size, char *text,
                            int32_t number, bool has_blocks) {
    bool is_weight = text[0] == '=';
    char *rest = strchr(text, '[');
    *rest++ = '\0';
    pb_dim shape[PB_MAX_RANK];
    size_t rank = 0;
    for (const char *word; (word = strtok_r(NULL, ",]", &rest));) {
        shape[rank++] = word[0] == 'n' ? size : strtoll(word, NULL, 10);
    }
    pb_type type = pb_type_find(text + is_weight);
    const char *name = pb_format(arena, "operand %d", number);
    if (!is_weight) {
        return type ? pb_input(graph, name, type, shape, rank) : pb_dims(graph, shape, rank);
    }
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        count *= shape[axis];
    }
    void *data = pb_allocate(arena, (size_t)count, pb_type_size(type));
    fill(type, data, count, &(uint64_t){(uint64_t)number});
    suit_blocks(type, data, has_blocks ? count : 0);
    return pb_weight(graph, name, type, shape, rank, data, (size_t)count * pb_type_size(type));
}

static bool is_symbolic(const example *tried) {
    return strchr(tried->operands, 'n') != NULL;
}

static void free_graph(void *graph) {
    pb_graph_free(graph);
}

static pb_graph *build(pb_arena *arena, const example *tried) {
    pb_graph *graph = pb_graph_create();
    pb_defer(arena, free_graph, graph);
    pb_dim size = is_symbolic(tried) ? pb_graph_dim(graph, "n", 1, TYPICAL_SIZE, LARGEST_SIZE) : 0;
    pb_value_vector operands = {0};
    char *rest = pb_duplicate_string(arena, tried->operands);
    for (char *word; (word = strtok_r(NULL, " ", &rest));) {
        PB_PUSH(arena, operands,
                add_operand(arena, graph, size, word, operands.count, tried->has_blocks));
    }
    pb_value result =
        pb_op(graph, tried->op, operands.items, (size_t)operands.count, tried->attributes, NULL, 0);
    pb_output(graph, "y",
              tried->then ? pb_op(graph, tried->then, &result, 1, NULL, NULL, 0) : result);
    pb_raise_if(arena, pb_error_copy(pb_graph_error(graph)));
    return graph;
}

static void unmap(void *resource) {
    const pb_buffer *mapping = resource;
    munmap(mapping->data, mapping->size);
}

static void *allocate_before_fence(pb_arena *arena, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t usable = (size_t)pb_round_up((int64_t)size, (int64_t)page);
    char *start =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED);
    pb_defer(arena, unmap,
             pb_duplicate(arena, &(pb_buffer){start, usable + page}, 1, sizeof(pb_buffer)));
    assert_int_equal(mprotect(start + usable, page, PROT_NONE), 0);
    return start + usable - size;
}

/* The largest difference, as a share of the largest element. */
static double error_of(const pb_array *wanted, const void *got) {
    double largest = 0;
    double worst = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        double right = pb_bits_to_real(wanted->type, pb_bits_load(wanted->type, wanted->data, i));
        double value = pb_bits_to_real(wanted->type, pb_bits_load(wanted->type, got, i));
        largest = fmax(largest, fabs(right));
        worst = fmax(worst, isnan(right) != isnan(value) ? INFINITY : fabs(value - right));
    }
    return worst == 0 ? 0 : worst / largest;
}

static double tolerance_of(pb_type type) {
    const double by_type[PB_TYPE_END] = {
        [PB_F64] = 1e-14, [PB_F32] = 2e-5, [PB_F16] = 3e-3, [PB_BF16] = 2e-2};
    return by_type[type];
}

static void check_run(pb_arena *arena, const pb_graph *graph, const pb_program *program,
                      int64_t size, bool has_blocks) {
    const pb_graph_entry_point *entry = &graph->entries.items[0];
    const void **inputs = PB_NEW(arena, const void *, entry->inputs.count);
    tensors run = {&size};
    uint64_t seed = (uint64_t)size + LARGEST_SIZE;
    PB_EACH (input, entry->inputs) {
        const pb_node *node = pb_node_at(graph, *input);
        int64_t count = pb_index_evaluate(graph->indices,
                                          pb_shape_size(graph->indices, &node->shape), &size, NULL);
        size_t bytes = (size_t)count * pb_type_size(node->type);
        void *data = allocate_before_fence(arena, bytes);
        fill(node->type, data, count, &seed);
        suit_blocks(node->type, data, has_blocks ? count : 0);
        inputs[run.inputs.count] = data;
        PB_PUSH(arena, run.inputs, {data, bytes});
    }
    pb_interpretation reference = {arena, graph, entry, &size, inputs};
    pb_interpret(&reference);

    const pb_array *wanted = &reference.outputs[0];
    size_t bytes = (size_t)wanted->count * pb_type_size(wanted->type);
    PB_PUSH(arena, run.outputs, {allocate_before_fence(arena, bytes), bytes});
    run_variant(arena, program, &run, 3);
    const void *got = run.outputs.items[0].data;
    if (!(error_of(wanted, got) <= tolerance_of(wanted->type))) {
        pb_fail(arena, PB_INTERNAL, "the error is %g with n = %d", error_of(wanted, got),
                (int)size);
    }
    if (runs_natively(program->targets.items[0].architecture)) {
        run.outputs.items[0].data = pb_allocate(arena, bytes, 1);
        run_variant(arena, program, &run, 1);
        assert_memory_equal(run.outputs.items[0].data, got, bytes);
    }
}

typedef struct attempt {
    pb_arena arena;
    const variant *kind;
    const example *tried;
} attempt;

/* At the typical size, where the variants for other sizes have empty grids. */
static int32_t count_launches(pb_arena *arena, const pb_program *program) {
    int64_t *slots = PB_NEW(arena, int64_t, program->formulas.count);
    assert_true(pb_formulas_evaluate(program->formulas.items, program->formulas.count,
                                     (int64_t[]){TYPICAL_SIZE}, slots));
    int32_t launches = 0;
    PB_EACH (step, program->targets.items[0].routines.items[0].steps) {
        launches += step->kind == PB_STEP_LAUNCH && slots[step->launch.grid[0]] > 0;
    }
    return launches;
}

static void check_example(void *data) {
    attempt *now = data;
    const pb_graph *graph = build(&now->arena, now->tried);
    const pb_program *program = compile_variant(&now->arena, now->kind, graph);
    int32_t launches = count_launches(&now->arena, program);
    for (int32_t i = 0; i < (is_symbolic(now->tried) ? PB_COUNT(sizes) : 1); i++) {
        check_run(&now->arena, graph, program, sizes[i], now->tried->has_blocks);
    }
    if (now->tried->launches != 0 && launches != now->tried->launches) {
        pb_fail(&now->arena, PB_INTERNAL, "it takes %d launches", launches);
    }
}

static void try_example(const variant *kind, const example *tried, pb_text *failures) {
    attempt now = {.kind = kind, .tried = tried};
    pb_error *error = pb_try(&now.arena, check_example, &now);
    pb_arena_release(&now.arena);
    if (error) {
        pb_print(failures, "\n%s %s: %s", tried->op, tried->operands, pb_error_message(error));
        pb_error_free(error);
    }
}

static void check_variant(pb_arena *arena, const variant *kind) {
    int32_t number = (int32_t)(kind - variants);
    int32_t step = number == 0 ? 1 : sample_size(SAMPLING, 1);
    pb_text failures = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(examples) + PB_COUNT(dot_examples); i++) {
        bool is_dot = i >= PB_COUNT(examples);
        if (kind->only_adds_dots ? is_dot : i % step == number % step) {
            try_example(kind, is_dot ? &dot_examples[i - PB_COUNT(examples)] : &examples[i],
                        &failures);
        }
    }
    for (int32_t i = 0; i < PB_COUNT(block_examples); i++) {
        if ((number * PB_COUNT(block_examples) + i) % sample_size(BLOCK_SAMPLING, 1) == 0) {
            try_example(kind, &block_examples[i], &failures);
        }
    }
    if (failures.size > 0) {
        pb_fail(arena, PB_INTERNAL, "%s", pb_text_string(&failures));
    }
}

int main(void) {
    return test_each_variant(check_variant);
}
