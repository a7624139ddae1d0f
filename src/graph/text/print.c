/* Writes the text form. Only live nodes are written, each block's nested in its if or loop, and
 * values are numbered in the order of writing, so that dumps of two passes differ only where the
 * graphs do. A number is written in the fewest digits that read back to the same bits. */
#include <inttypes.h>
#include <string.h>

#include "graph/custom.h"
#include "graph/factor.h"
#include "graph/fourier.h"
#include "graph/text/syntax.h"
#include "graph/text/text_form.h"

enum {
    LONGEST_ABBREVIATED = 8, /* elements; more are left out of a dump */
    LONGEST_LIST = 256,      /* elements; more are written as bytes, which is much faster */
    MOST_DIGITS = 17,
};

typedef struct printer {
    pb_text *text;
    const pb_graph *graph;
    bool with_data;
    const char *const *notes;
    const char **symbol_names;
    const char **labels;      /* of each value; for an if or a loop, unused */
    const char ***results;    /* of each if or loop: its results' labels */
    pb_value *firsts, *nexts; /* the live nodes of each block, as linked lists */
    pb_map taken;             /* names in use as labels */
    int32_t label_count;
    int32_t depth;
    const char *origin;
} printer;

static const char *quote(pb_arena *arena, const char *string) {
    pb_text text = {.arena = arena};
    pb_append(&text, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c < ' ' || *c == 0x7f) {
            pb_print(&text, "\\x%02x", *c);
        } else {
            pb_print(&text, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
        }
    }
    pb_append(&text, "\"", 1);
    return pb_text_string(&text);
}

static bool is_word(const char *name) {
    return *name && name[pb_word_length(name)] == '\0';
}

static const char *spell(pb_arena *arena, const char *name) {
    return is_word(name) ? name : quote(arena, name);
}

/* Takes a name unless it is taken already. */
static bool claim(pb_arena *arena, pb_map *taken, const char *name) {
    bool is_free = !pb_map_get(taken, name, strlen(name), false);
    pb_map_set(arena, taken, name, strlen(name), true);
    return is_free;
}

static const char *new_label(printer *out) {
    return pb_format(out->text->arena, "v%d", ++out->label_count);
}

static void start_line(const printer *out) {
    pb_print(out->text, "%*s", 4 * out->depth, "");
}

static void print_index(const printer *out, const char *before, pb_index index) {
    pb_print(out->text, "%s", before);
    pb_index_print(out->text, out->graph->indices, index, out->symbol_names);
}

static void print_tuple(const printer *out, const char *before, const pb_tuple *tuple) {
    pb_print(out->text, "%s[", before);
    for (int32_t axis = 0; axis < tuple->rank; axis++) {
        print_index(out, axis ? ", " : "", tuple->at[axis]);
    }
    pb_print(out->text, "]");
}

static void print_values(const printer *out, const pb_value *values, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        pb_print(out->text, "%s%s", i ? ", " : " ", out->labels[values[i]]);
    }
}

static void print_element(pb_text *text, pb_type type, pb_bits bits) {
    if (type == PB_BOOL) {
        pb_print(text, "%s", bits ? "true" : "false");
    } else if (pb_type_is(type, PB_INTEGER)) {
        pb_print(text, type == PB_U64 ? "%" PRIu64 : "%" PRId64, pb_bits_to_integer(type, bits));
    } else {
        double value = pb_bits_to_real(type, bits);
        /* Six digits write whole numbers plainly, and drop the zeros of shorter fractions. */
        for (int digits = 6; digits <= MOST_DIGITS; digits++) {
            const char *spelling = pb_format_real(text->arena, value, digits);
            const char *cursor = spelling;
            double read;
            if (pb_parse_real(text->arena, &cursor, &read) &&
                pb_bits_from_real(type, read) == bits) {
                pb_print(text, "%s", spelling);
                return;
            }
        }
        pb_print(text, "bits(0x%" PRIx64 ")", bits);
    }
}

static void print_data(const printer *out, const pb_node *node) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        count *= pb_index_typical(out->graph->indices, node->shape.at[axis]);
    }
    if (!out->with_data && count > LONGEST_ABBREVIATED) {
        pb_print(out->text, " {...}");
    } else if (count > LONGEST_LIST) {
        pb_print(out->text, " bytes \"");
        const unsigned char *bytes = node->data;
        for (size_t i = 0; i < (size_t)count * pb_type_size(node->type); i++) {
            const char digits[] = "0123456789abcdef";
            pb_append(out->text, (char[]){digits[bytes[i] / 16], digits[bytes[i] % 16]}, 2);
        }
        pb_print(out->text, "\"");
    } else {
        pb_print(out->text, " {");
        for (int64_t i = 0; i < count; i++) {
            pb_print(out->text, "%s", i ? ", " : "");
            print_element(out->text, node->type, pb_bits_load(node->type, node->data, i));
        }
        pb_print(out->text, "}");
    }
}

static void print_leaf(const printer *out, const pb_node *node, const char *label) {
    if (node->name && label != node->name) {
        pb_print(out->text, " %s", quote(out->text->arena, node->name));
    }
    pb_print(out->text, " %s", pb_type_name(node->type));
    print_tuple(out, "", &node->shape);
    if (node->data || node->kind == PB_NODE_LITERAL || node->kind == PB_NODE_WEIGHT) {
        print_data(out, node);
    }
}

static void print_view(const printer *out, const pb_node *node) {
    print_tuple(out, "", &node->subscripts);
    print_tuple(out, " as ", &node->shape);
    for (int32_t i = 0; i < node->guard.count; i++) {
        print_index(out, i ? ", " : " where ", node->guard.conditions[i]);
        pb_print(out->text, " >= 0");
    }
    if (node->guard.count > 0) {
        pb_print(out->text, " else ");
        print_element(out->text, node->type, node->fill);
    }
}

static void print_sort(const printer *out, const pb_node *node) {
    pb_print(out->text, " along %d%s%s", node->axis, node->descending ? " descending" : "",
             node->gives_keys ? " keys" : "");
    if (!pb_tuple_equal(&node->shape, &pb_node_at(out->graph, node->inputs[0])->shape)) {
        print_tuple(out, " window ",
                    &(pb_tuple){2, {node->expression, node->shape.at[node->axis]}});
    }
}

static void print_custom(const printer *out, const pb_node *node) {
    const pb_custom_call *call = node->data;
    pb_print(out->text, " op %s gives", call->name);
    for (int32_t i = 0; i < call->results.count; i++) {
        pb_print(out->text, "%s %s", i ? "," : "", pb_type_name(call->results.items[i].type));
        print_tuple(out, "", &call->results.items[i].shape);
    }
    pb_print(out->text, " result %d", node->position);
    print_tuple(out, " sizes ", &call->sizes);
    PB_EACH (attribute, call->attributes) {
        pb_print(out->text, " attribute ");
        print_element(out->text, PB_F64, pb_bits_from_real(PB_F64, *attribute));
    }
    PB_EACH (kernel, call->kernels) {
        pb_print(out->text, " kernel %s", kernel->backend);
        print_index(out, " tasks ", kernel->tasks);
        pb_print(out->text, " threads %d line %d %s", kernel->threads, kernel->line,
                 quote(out->text->arena, kernel->source));
    }
}

/* What follows the inputs. */
static void print_fourier(const printer *out, const pb_node *node) {
    pb_print(out->text, " %s", pb_fourier_form_names[node->form]);
    pb_index length = pb_fourier_length(out->graph, node);
    if (node->form == PB_FOURIER_TO_REAL) {
        print_index(out, " ", length);
    } else {
        pb_print(out->text, " part %d", node->position);
    }
    pb_index count = node->shape.at[node->shape.rank - 1];
    if (count != pb_fourier_results(out->graph->indices, node->form, length)) {
        print_index(out, " first ", count);
    }
}

static void print_attributes(const printer *out, const pb_node *node) {
    pb_contraction axes = node->contraction;
    switch (node->kind) {
    case PB_NODE_INDEX:
        print_index(out, " ", node->expression);
        print_tuple(out, " as ", &node->shape);
        break;
    case PB_NODE_MAP:
        if (pb_scalar_converts(node->op)) {
            pb_print(out->text, " to %s", pb_type_name(node->type));
        } else if (node->op == PB_DEQUANTIZE) {
            pb_print(out->text, " from %s", pb_format_name(node->format));
        }
        break;
    case PB_NODE_VIEW:
        print_view(out, node);
        break;
    case PB_NODE_REDUCE:
        for (int32_t axis = 0, written = 0; axis < PB_MAX_RANK; axis++) {
            if (node->axes >> axis & 1) {
                pb_print(out->text, written++ ? ", %d" : " along %d", axis);
            }
        }
        break;
    case PB_NODE_CONCAT:
    case PB_NODE_SCAN:
        pb_print(out->text, " along %d", node->axis);
        break;
    case PB_NODE_SORT:
        print_sort(out, node);
        break;
    case PB_NODE_DESCEND:
        pb_print(out->text, " trees %d", node->position);
        break;
    case PB_NODE_FOURIER:
        print_fourier(out, node);
        break;
    case PB_NODE_FACTOR:
        pb_print(out->text, " by %s", pb_factorization_names[node->factorization]);
        break;
    case PB_NODE_CUSTOM:
        print_custom(out, node);
        break;
    case PB_NODE_CONTRACT:
        pb_print(out->text, " batch %d sums %d to %s%s", axes.batch, axes.sums,
                 pb_type_name(node->type),
                 axes.may_round_left   ? " rounding"
                 : axes.may_split_left ? " splitting"
                                       : "");
        break;
    default:
        break;
    }
}

static void print_note(const printer *out, const char *before, pb_value value) {
    if (out->notes && out->notes[value]) {
        pb_print(out->text, "%s%s", before, out->notes[value]);
    }
}

static void print_tensor(printer *out, pb_value value) {
    const pb_node *node = pb_node_at(out->graph, value);
    bool is_named = node->name && is_word(node->name) && !pb_is_numbered(node->name, 'v') &&
                    claim(out->text->arena, &out->taken, node->name);
    out->labels[value] = is_named ? node->name : new_label(out);
    const char *op = pb_scalar_infos[node->op].name;
    pb_print(out->text, "%s = %s", out->labels[value],
             node->kind == PB_NODE_MAP ? op : pb_node_kind_name(node->kind));
    if (node->kind <= PB_NODE_VARIABLE) {
        print_leaf(out, node, out->labels[value]);
        print_note(out, "  # ", value);
        return;
    }
    if (node->kind >= PB_NODE_SCATTER && node->kind <= PB_NODE_SCAN) {
        pb_print(out->text, " %s", op);
    }
    print_values(out, node->inputs, node->input_count);
    print_attributes(out, node);
    bool shows_type = !out->with_data && node->kind != PB_NODE_VIEW && node->kind != PB_NODE_INDEX;
    if (shows_type) {
        pb_print(out->text, "  # %s", pb_type_name(node->type));
        print_tuple(out, "", &node->shape);
    }
    print_note(out, shows_type ? ", " : "  # ", value);
}

static void print_block(printer *out, int32_t block);

static void print_body(printer *out, int32_t block, const pb_value *results, int32_t count) {
    pb_print(out->text, " {\n");
    out->depth++;
    print_block(out, block);
    start_line(out);
    pb_print(out->text, "yield");
    print_values(out, results, count);
    pb_print(out->text, "\n");
    out->depth--;
    start_line(out);
    pb_print(out->text, "}");
}

static void print_control(printer *out, pb_value value) {
    const pb_node *node = pb_node_at(out->graph, value);
    int32_t count = pb_control_result_count(node);
    out->results[value] = PB_NEW(out->text->arena, const char *, count);
    for (int32_t i = 0; i < count; i++) {
        out->results[value][i] = new_label(out);
        pb_print(out->text, "%s%s", out->results[value][i], i + 1 < count ? ", " : " = ");
    }
    pb_print(out->text, "%s %s", pb_node_kind_name(node->kind), out->labels[node->inputs[0]]);
    if (node->kind == PB_NODE_IF) {
        print_body(out, node->blocks[0], &node->inputs[1], count);
        pb_print(out->text, " else");
        print_body(out, node->blocks[1], &node->inputs[1 + count], count);
        return;
    }
    print_index(out, " counting ", node->expression);
    for (int32_t i = 0; i < count; i++) {
        pb_value parameter = node->inputs[1 + count + i];
        out->labels[parameter] = new_label(out);
        pb_print(out->text, "%s%s = %s", i ? ", " : " with ", out->labels[parameter],
                 out->labels[node->inputs[1 + i]]);
    }
    print_body(out, node->blocks[0], &node->inputs[1 + 2 * count], count);
}

static void print_node(printer *out, pb_value value) {
    const pb_node *node = pb_node_at(out->graph, value);
    if (node->kind == PB_NODE_RESULT) {
        out->labels[value] = out->results[node->inputs[0]][node->position];
    }
    if (node->kind == PB_NODE_RESULT || node->kind == PB_NODE_PARAMETER) {
        if (out->notes && out->notes[value]) { /* its if or loop has declared it */
            start_line(out);
            pb_print(out->text, "# %s %s\n", out->labels[value], out->notes[value]);
        }
        return;
    }
    bool is_shared = node->kind >= PB_NODE_LITERAL && node->kind <= PB_NODE_VARIABLE;
    if (is_shared && out->labels[value]) {
        return;
    }
    if (strcmp(node->origin, out->origin) != 0) {
        out->origin = node->origin;
        start_line(out);
        pb_print(out->text, "origin %s\n", quote(out->text->arena, node->origin));
    }
    start_line(out);
    if (node->kind == PB_NODE_SIZE) {
        print_index(out, "read ", node->expression);
        pb_print(out->text, " from %s", out->labels[node->inputs[0]]);
    } else if (node->kind == PB_NODE_CHECK && node->input_count > 0) {
        pb_print(out->text, "require %s else %s", out->labels[node->inputs[0]],
                 quote(out->text->arena, node->name));
    } else if (node->kind == PB_NODE_CHECK) {
        print_index(out, "check ", node->expression);
        pb_print(out->text, " >= 0 else %s", quote(out->text->arena, node->name));
    } else if (node->kind == PB_NODE_IF || node->kind == PB_NODE_LOOP) {
        print_control(out, value);
    } else {
        print_tensor(out, value);
    }
    pb_print(out->text, "\n");
}

static void print_block(printer *out, int32_t block) {
    for (pb_value value = out->firsts[block]; value; value = out->nexts[value]) {
        print_node(out, value);
    }
}

static void print_entry(printer *out, const pb_graph_entry_point *entry) {
    pb_arena *arena = out->text->arena;
    pb_graph graph = *out->graph;
    graph.arena = arena;
    const bool *live = pb_graph_live(&graph, entry);
    out->firsts = PB_NEW(arena, pb_value, graph.block_parents.count);
    for (pb_value value = graph.nodes.count - 1; value > 0; value--) {
        const pb_node *node = pb_node_at(&graph, value);
        if (live[value] && node->kind != PB_NODE_INPUT) {
            out->nexts[value] = out->firsts[node->block];
            out->firsts[node->block] = value;
        }
    }
    pb_print(out->text, "\nentry %s\n", spell(arena, entry->name));
    PB_EACH (input, entry->inputs) {
        print_node(out, *input);
    }
    print_block(out, 0);
    PB_EACH (output, entry->outputs) {
        const char *label = out->labels[output->value];
        pb_print(out->text, "output %s = %s\n", spell(arena, output->name), label);
    }
    PB_EACH (assignment, entry->assignments) {
        pb_print(out->text, "assign %s = %s\n", out->labels[assignment->variable],
                 out->labels[assignment->value]);
    }
}

static void print_derived_dimension(printer *out, int32_t number) {
    pb_index_pool *pool = out->graph->indices;
    const pb_symbol *symbol = &pool->symbols.items[number];
    pb_print(out->text, "dim %s = ", out->symbol_names[number]);
    if (symbol->operands[0]) {
        print_index(out, "broadcast ", symbol->operands[0]);
        print_index(out, ", ", symbol->operands[1]);
    } else {
        print_index(out, "like ", pb_index_find_dimension(pool, symbol->name));
    }
    pb_print(out->text, "\n");
}

static void print_symbols(printer *out) {
    pb_arena *arena = out->text->arena;
    const pb_index_pool *pool = out->graph->indices;
    pb_map taken = {0};
    out->symbol_names = PB_NEW(arena, const char *, pool->symbols.count);
    PB_EACH (symbol, pool->symbols) {
        if (symbol->kind == PB_SYMBOL_DIMENSION) {
            claim(arena, &taken, symbol->name);
        }
    }
    for (int32_t number = 0; number < pool->symbols.count; number++) {
        const pb_symbol *symbol = &pool->symbols.items[number];
        const char *name = symbol->name;
        bool is_public = pb_is_public_dimension(pool, number);
        while (!is_public && !claim(arena, &taken, name)) {
            name = pb_format(arena, "%s_%d", name, number);
        }
        out->symbol_names[number] = pb_is_reserved(name) ? quote(arena, name) : spell(arena, name);
        if (symbol->kind == PB_SYMBOL_DIMENSION && !is_public) {
            print_derived_dimension(out, number);
            continue;
        }
        pb_print(out->text, "%s %s = %" PRId64 ":%" PRId64 ":%" PRId64,
                 pb_symbol_keywords[symbol->kind], out->symbol_names[number], symbol->minimum,
                 symbol->typical, symbol->maximum);
        if (symbol->bound) {
            print_index(out, " <= ", symbol->bound);
        } else if (symbol->usual_minimum > symbol->minimum ||
                   symbol->usual_maximum < symbol->maximum) {
            pb_print(out->text, " (usually %" PRId64 ":%" PRId64 ")", symbol->usual_minimum,
                     symbol->usual_maximum);
        }
        pb_print(out->text, "\n");
    }
}

void pb_graph_print(pb_text *text, const pb_graph *graph, bool with_data,
                    const char *const *notes) {
    printer out = {text, graph, with_data, notes, .origin = ""};
    out.labels = PB_NEW(text->arena, const char *, graph->nodes.count);
    out.results = PB_NEW(text->arena, const char **, graph->nodes.count);
    out.nexts = PB_NEW(text->arena, pb_value, graph->nodes.count);
    pb_print(text, "%s %d\n", PB_TEXT_MAGIC, PB_TEXT_VERSION);
    print_symbols(&out);
    PB_EACH (variable, graph->variables) {
        print_node(&out, *variable);
    }
    PB_EACH (entry, graph->entries) {
        print_entry(&out, entry);
    }
}
