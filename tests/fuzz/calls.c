/* Sequences of the calls that build a graph, with arguments that are often right and often not. */
#include <stdio.h>
#include <string.h>

#include "fuzzing.h"
#include "ops/ops.h"

enum {
    MOST_VALUES = 64,
    MOST_OPERANDS = 6,
    MOST_DEPTH = 3,
};

typedef struct script {
    const uint8_t *next, *end;
    pb_graph *graph;
    pb_value values[MOST_VALUES];
    int32_t value_count;
    pb_dim symbols[2];
    int32_t names, depth;
    size_t result_count; /* of the body that is about to be built */
} script;

static int32_t draw(script *s, int32_t count) {
    return s->next < s->end ? *s->next++ % count : 0;
}

static int64_t draw_number(script *s) {
    static const int64_t rare[] = {-1,   -2,      16,        33,        64,
                                   1000, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
    int32_t kind = draw(s, 64);
    return kind < PB_COUNT(rare) ? rare[kind] : kind % 6;
}

static size_t draw_sizes(script *s, pb_dim *sizes) {
    size_t count = (size_t)draw(s, 6);
    for (size_t i = 0; i < count; i++) {
        int32_t kind = draw(s, 8);
        sizes[i] = kind < PB_COUNT(s->symbols) ? s->symbols[kind] : draw_number(s);
    }
    return count;
}

/* Mostly a recent one. */
static pb_value draw_value(script *s) {
    int32_t back = draw(s, 16);
    return back < 14 && s->value_count > 0
               ? s->values[(s->value_count - 1 - back % s->value_count) % MOST_VALUES]
           : back == 14 ? PB_NONE
                        : draw(s, 256);
}

static size_t draw_values(script *s, pb_value *values) {
    size_t count = (size_t)draw(s, MOST_OPERANDS);
    for (size_t i = 0; i < count; i++) {
        values[i] = draw_value(s);
    }
    return count;
}

static void keep(script *s, const pb_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        s->values[s->value_count++ % MOST_VALUES] = values[i];
    }
}

static void add_leaf(script *s, const char *name) {
    static const uint8_t elements[4096] = {1, 0, 0, 0, 1};
    pb_dim shape[MOST_OPERANDS];
    pb_type type = draw(s, 2) ? PB_F32 : draw(s, PB_TYPE_END + 1);
    size_t rank = draw_sizes(s, shape);
    size_t size = (size_t)pb_type_bits(type) / 8;
    for (size_t axis = 0; axis < rank; axis++) {
        size = size * (size_t)shape[axis] % sizeof elements;
    }
    pb_graph *g = s->graph;
    int32_t kind = draw(s, 8);
    pb_value made = kind == 0   ? pb_weight(g, name, type, shape, rank, elements, size)
                    : kind == 1 ? pb_literal(g, type, shape, rank, elements, size)
                    : kind == 2 ? pb_variable(g, name, type, shape, rank, NULL, 0)
                    : kind == 3 ? pb_scalar(g, type, (double)draw_number(s) / 2)
                    : kind < 6  ? pb_dims(g, shape, rank)
                                : pb_input(g, name, type, shape, rank);
    keep(s, &made, 1);
}

/* Each of the op's attributes is left out, or gets numbers or one of its words. */
static void draw_attributes(script *s, const char *listed, FILE *text) {
    while (*(listed += strspn(listed, " "))) {
        const char *end = listed + strcspn(listed, " ");
        const char *word = listed + strcspn(listed, "=! ");
        int32_t count = draw(s, 8) - 3;
        if (count > 0) {
            fprintf(text, " %.*s", (int)(word - listed), listed);
        }
        bool has_words = memchr(word, '|', (size_t)(end - word)) != NULL;
        for (int32_t i = 1; has_words && i < count && word + 1 + strcspn(word + 1, "| ") < end;
             i++) {
            word += 1 + strcspn(word + 1, "| ");
        }
        if (has_words && count > 0) {
            fprintf(text, "=%.*s", (int)strcspn(word + 1, "| "), word + 1);
        }
        for (int32_t i = 0; !has_words && i < count; i++) {
            fprintf(text, "%c%lld", i ? ',' : '=', (long long)draw_number(s));
        }
        listed = end;
    }
}

static void add_op(script *s) {
    const pb_op_info *op = &pb_op_infos[(draw(s, 256) * 2 + draw(s, 2)) % pb_op_count];
    char attributes[2048] = "";
    FILE *text = fmemopen(attributes, sizeof attributes - 1, "w");
    draw_attributes(s, op->attributes, text);
    fclose(text);
    pb_value inputs[MOST_OPERANDS];
    pb_value results[MOST_OPERANDS];
    size_t input_count = draw_values(s, inputs);
    size_t result_count = draw(s, 8) == 7 ? 2 : 1;
    pb_op(s->graph, op->name, inputs, input_count, attributes, results, result_count);
    keep(s, results, result_count);
}

static void add_call(script *s);

static void build_body(void *user, pb_graph *graph, const pb_value *arguments, pb_value *results) {
    (void)graph;
    script *s = user;
    size_t count = s->result_count;
    int32_t outer = s->value_count;
    keep(s, arguments, arguments ? count + 1 : 0);
    s->depth++;
    for (int32_t calls = draw(s, 5); calls > 0; calls--) {
        add_call(s);
    }
    s->depth--;
    for (size_t i = 0; i < count; i++) {
        results[i] = arguments && draw(s, 2) == 0 ? arguments[i] : draw_value(s);
    }
    s->value_count = outer;
    s->result_count = count;
}

static void add_control(script *s) {
    pb_value values[MOST_OPERANDS + 1] = {pb_scalar(s->graph, PB_BOOL, 1)};
    size_t count = s->result_count = 1 + draw_values(s, values + 1);
    if (draw(s, 2)) {
        pb_if(s->graph, draw_value(s), build_body, build_body, s, values, count);
    } else {
        pb_value trips =
            draw(s, 2) ? draw_value(s) : pb_scalar(s->graph, PB_I64, (double)draw_number(s));
        pb_loop(s->graph, trips, values, build_body, s, values, count);
    }
    keep(s, values, count);
}

static void add_call(script *s) {
    char name[16];
    snprintf(name, sizeof name, "n%d", s->names++);
    pb_value values[MOST_OPERANDS];
    int32_t kind = draw(s, 32);
    pb_value first = kind >= 26 ? draw_value(s) : PB_NONE;
    if (kind < 10) {
        add_leaf(s, name);
    } else if (kind < 24 || (kind == 24 && s->depth == MOST_DEPTH)) {
        add_op(s);
    } else if (kind == 24) {
        add_control(s);
    } else if (kind == 25) {
        pb_graph_entry(s->graph, name);
    } else if (kind == 26) {
        pb_assign(s->graph, first, draw_value(s));
    } else if (kind == 27) {
        pb_minimize(s->graph, first, pb_scalar(s->graph, PB_F32, 1), NULL, 0, NULL);
    } else if (kind < 30) {
        size_t count = draw_values(s, values);
        pb_gradients(s->graph, first, values, values, count);
        keep(s, values, count);
    } else {
        pb_output(s->graph, name, first);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    script s = {data, data + size, pb_graph_create()};
    s.symbols[0] = pb_graph_dim(s.graph, "m", 1, 4, 40);
    s.symbols[1] = pb_graph_dim(s.graph, "z", 0, 2, 9);
    while (s.next < s.end && !pb_graph_error(s.graph)) {
        add_call(&s);
    }
    pb_output(s.graph, "last", draw_value(&s));
    require_views_in_bounds(s.graph);
    digest_graph(s.graph);
    return 0;
}
