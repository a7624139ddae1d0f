/* Einstein sums. The equation becomes a string of labels for each operand, with the axes under an
 * ellipsis labelled from the right. Operands are then contracted from left to right, each label
 * being summed over as soon as nothing later needs it. */
#include <string.h>

#include "ops/linalg/product.h"

/* In the order that an implicit result lists them. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef struct equation {
    pb_graph *graph;
    const char *text; /* without spaces */
    int32_t ellipsis_rank;
    const char **operands;
    const char *result;
} equation;

static _Noreturn void refuse(const equation *parsed, const char *reason) {
    pb_graph_fail(parsed->graph, PB_INVALID, "cannot use the equation \"%s\": %s", parsed->text,
                  reason);
}

/* Attribute text is cut at commas, so the pieces are put back together. */
static const char *read_text(const pb_call *call) {
    const pb_attribute *attribute = pb_call_attribute(call, "equation");
    PB_REQUIRE(call->graph, attribute->words, "attribute 'equation' must be text");
    pb_text text = {.arena = call->graph->arena};
    for (int32_t i = 0; attribute->words && i < attribute->count; i++) {
        pb_append(&text, ",", i > 0);
        for (const char *character = attribute->words[i]; *character; character++) {
            pb_append(&text, character, *character != ' ');
        }
    }
    return pb_text_string(&text);
}

/* Reads one term at *cursor. With a negative `rank`, an ellipsis has the rank of the operands'. */
static const char *read_term(equation *parsed, const char **cursor, int32_t rank) {
    pb_graph *graph = parsed->graph;
    const char *head = *cursor;
    size_t head_size = strspn(head, letters);
    bool has_ellipsis = strncmp(head + head_size, "...", strlen("...")) == 0;
    const char *tail = head + head_size + (has_ellipsis ? strlen("...") : 0);
    size_t tail_size = strspn(tail, letters);
    *cursor = tail + tail_size;

    int64_t named = (int64_t)(head_size + tail_size);
    int64_t hidden = !has_ellipsis ? 0 : rank < 0 ? parsed->ellipsis_rank : rank - named;
    if (hidden < 0 || (rank >= 0 && named + hidden != rank)) {
        refuse(parsed, pb_format(graph->arena, "the term \"%.*s\" does not fit an input of rank %d",
                                 (int)(*cursor - head), head, rank));
    }
    if (named + hidden > PB_MAX_RANK) {
        refuse(parsed, "the result has too many axes");
    }
    if (hidden > parsed->ellipsis_rank) {
        parsed->ellipsis_rank = (int32_t)hidden;
    }
    return pb_format(graph->arena, "%.*s%s%.*s", (int)head_size, head,
                     pb_trailing_labels((int32_t)hidden), (int)tail_size, tail);
}

/* The ellipsis, and then each letter that occurs once. */
static const char *implicit_result(equation *parsed) {
    pb_text term = {.arena = parsed->graph->arena};
    pb_print(&term, "...");
    for (const char *letter = letters; *letter; letter++) {
        const char *first = strchr(parsed->text, *letter);
        pb_append(&term, letter, first && !strchr(first + 1, *letter));
    }
    const char *cursor = pb_text_string(&term);
    return read_term(parsed, &cursor, -1);
}

static equation read_equation(const pb_call *call) {
    pb_graph *graph = call->graph;
    equation parsed = {graph, read_text(call)};
    parsed.operands = PB_NEW(graph->arena, const char *, call->input_count);
    const char *cursor = parsed.text;
    for (int32_t i = 0; i < call->input_count; i++) {
        if (i > 0 && *cursor++ != ',') {
            refuse(&parsed, "it needs one term for each input");
        }
        parsed.operands[i] = read_term(&parsed, &cursor, rank_of(graph, call->inputs[i]));
    }
    const char *arrow = cursor;
    if (strncmp(arrow, "->", strlen("->")) == 0) {
        cursor += strlen("->");
        parsed.result = read_term(&parsed, &cursor, -1);
    } else {
        parsed.result = implicit_result(&parsed);
    }
    if (*cursor) {
        refuse(&parsed, "it must be one term of letters for each input, as in \"ij,jk->ik\"");
    }
    for (const char *label = parsed.result; *label; label++) {
        bool is_new = strchr(letters, *label) && strchr(parsed.text, *label) > arrow;
        if (is_new || strchr(label + 1, *label)) {
            refuse(&parsed, "each letter of the result must come from an input, and occur once");
        }
    }
    return parsed;
}

/* The distinct `labels` that are among `wanted`. */
static const char *labels_among(pb_graph *graph, const char *labels, const char *wanted) {
    char *kept = PB_NEW(graph->arena, char, strlen(labels) + 1);
    size_t count = 0;
    for (const char *label = labels; *label; label++) {
        if (strchr(wanted, *label) && !strchr(kept, *label)) {
            kept[count++] = *label;
        }
    }
    if (count > PB_MAX_RANK) {
        pb_graph_fail(graph, PB_LIMIT, "a partial product has more than %d axes", PB_MAX_RANK);
    }
    return kept;
}

/* Takes the diagonals of x, and sums over the labels that are not `wanted`. */
static pb_value reduced_to(pb_graph *graph, pb_value x, const char **labels, const char *wanted) {
    const char *distinct = labels_among(graph, *labels, *labels);
    uint32_t axes = 0;
    for (int32_t axis = 0; distinct[axis]; axis++) {
        axes |= strchr(wanted, distinct[axis]) ? 0 : axis_bit(axis);
    }
    x = reduce(graph, PB_ADD, pb_relabel(graph, x, *labels, distinct), axes);
    *labels = labels_among(graph, distinct, wanted);
    return x;
}

/* The labels of the result and of the operands from `first` on. */
static const char *labels_from(const pb_call *call, const equation *parsed, int32_t first) {
    pb_text text = {.arena = call->graph->arena};
    pb_print(&text, "%s", parsed->result);
    for (int32_t i = first; i < call->input_count; i++) {
        pb_print(&text, "%s", parsed->operands[i]);
    }
    return pb_text_string(&text);
}

/* Gives the axes that share a label one size. A fixed 1 stays, and so does what cannot broadcast,
 * for the product to report. */
static void broadcast_labels(pb_graph *graph, pb_value *a, const char *a_labels, pb_value *b,
                             const char *b_labels) {
    pb_tuple shapes[] = {shape_of(graph, *a), shape_of(graph, *b)};
    for (int32_t axis = 0; a_labels[axis]; axis++) {
        const char *partner = strchr(b_labels, a_labels[axis]);
        pb_index *ours = &shapes[0].at[axis];
        pb_index *theirs = partner ? &shapes[1].at[partner - b_labels] : ours;
        pb_index size = is_fixed_at(graph, *ours, 1) || is_fixed_at(graph, *theirs, 1)
                            ? PB_NO_INDEX
                            : pb_broadcast_size(graph, *ours, *theirs);
        if (size) {
            *ours = *theirs = size;
        }
    }
    *a = pb_stretch(graph, *a, shapes[0]);
    *b = pb_stretch(graph, *b, shapes[1]);
}

OP(einsum) {
    equation parsed = read_equation(call);
    const char *labels = parsed.operands[0];
    pb_value y = pb_call_input(call, 0, PB_NUMBER);
    y = reduced_to(graph, y, &labels, labels_from(call, &parsed, 1));
    for (int32_t i = 1; i < call->input_count; i++) {
        const char *later = labels_from(call, &parsed, i + 1);
        const char *x_labels = parsed.operands[i];
        pb_value x = reduced_to(graph, pb_call_input(call, i, LIKE(0)), &x_labels,
                                pb_format(graph->arena, "%s%s", labels, later));
        const char *kept =
            labels_among(graph, later, pb_format(graph->arena, "%s%s", labels, x_labels));
        broadcast_labels(graph, &y, labels, &x, x_labels);
        y = pb_sum_products(graph, y, labels, x, x_labels, kept, type_of(graph, y));
        labels = kept;
    }
    return pb_relabel(graph, y, labels, parsed.result);
}
