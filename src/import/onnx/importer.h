/* What the parts of the ONNX importer share.
 *
 * The importer only translates. unsupported_ops.c first checks that every op is known, and
 * inputs_outputs.c makes the inputs. translate.c then walks the nodes. Most go to the op table,
 * after opsets.c has brought them up to the newest opset. Those that are about the structure of a
 * graph, and not about arithmetic, have a rule: a translator of their own, with the attributes and
 * inputs that it honours. */
#ifndef PB_IMPORT_ONNX_IMPORTER_H
#define PB_IMPORT_ONNX_IMPORTER_H

#include "base/options.h"
#include "custom/definitions.h"
#include "import/onnx/proto/tensor.h"
#include "ops/call.h"

enum {
    PB_ONNX_NEWEST_OPSET = 29
};

/* The "dim" option that sets data_bound. */
#define PB_ONNX_DATA_BOUND "data_size"

/* Sequences and optionals exist only while importing. An optional is its element, or nothing. A
 * sequence is a list of tensors, or one tensor that stacks them: see stack.c. */
typedef enum pb_onnx_value_kind {
    PB_ONNX_NOTHING, /* an empty optional, or an input that is left out */
    PB_ONNX_TENSOR,
    PB_ONNX_SEQUENCE,
    PB_ONNX_UNSETTLED, /* an output whose rank or kind depends on the run. No node gets one */
} pb_onnx_value_kind;

typedef struct pb_onnx_value {
    pb_onnx_value_kind kind;
    pb_value tensor;          /* also a sequence that is stacked along the first axis */
    const pb_value *elements; /* of a sequence that is a list; never changed */
    int32_t length;
    pb_value shapes;      /* of a ragged stack: i64[elements, their rank] */
    uint32_t ragged_axes; /* a bit for each axis of an element whose size is read there */
} pb_onnx_value;

static inline pb_onnx_value pb_onnx_value_of(pb_value tensor) {
    return (pb_onnx_value){.kind = tensor ? PB_ONNX_TENSOR : PB_ONNX_NOTHING, .tensor = tensor};
}

/* Cropped, or padded with zeros, at the end of each axis. A value whose shape varies crosses the
 * border of a block padded to a bound, and is cropped again on the other side. */
static inline pb_value fitted(pb_graph *graph, pb_value value, pb_tuple shape) {
    return pb_padded_view(graph, value, shape, coordinates(graph, shape), 0);
}

static inline pb_index last_extent(const pb_graph *graph, pb_value x) {
    return extent_of(graph, x, rank_of(graph, x) - 1);
}

/* Indices into an axis of this size, on which a look-up fails if they are negative. */
static inline pb_value without_wrapping(pb_graph *graph, pb_value indices, pb_index size) {
    return choose(graph, is_negative(graph, indices),
                  pb_size_value(graph, size, type_of(graph, indices)), indices);
}

typedef struct pb_onnx_importer {
    pb_graph *graph;
    pb_arena *arena;
    const pb_options *options;
    pb_model_files files;
    const pb_onnx_model *model;
    pb_map weights;         /* all of the graph's, by name */
    pb_map decoded_tensors; /* their values, by the address of the message */
    pb_map draws;           /* how often each random node was translated, by its address */
    int64_t translated_nodes;
    int64_t data_bound; /* of sizes and counts of iterations that nothing else bounds, if given */
    const struct pb_onnx_io *io; /* for its states; NULL in pb_import_call */
} pb_onnx_importer;

/* The names of one graph or function body, while it is being translated. */
typedef struct pb_onnx_scope pb_onnx_scope;

typedef struct pb_onnx_remainder pb_onnx_remainder;

/* Where the translation of a branch or a function ends. */
typedef struct pb_onnx_ending {
    const pb_onnx_graph *graph;         /* whose outputs it gives */
    const pb_onnx_remainder *remainder; /* NULL, or the nodes that it goes on into */
    bool may_be_unsettled;
    int32_t fork_count; /* the forks on a rank that are around it */
} pb_onnx_ending;

/* One node on its way into the graph. */
typedef struct pb_onnx_call {
    pb_onnx_importer *importer;
    pb_graph *graph;
    const pb_onnx_scope *scope;
    const pb_onnx_node *node;
    int32_t later_count; /* of the nodes that follow it in its graph's list */
    int64_t opset;
    pb_onnx_attribute_vector attributes; /* with references to a function's attributes resolved */
    const pb_onnx_value *inputs;
    int32_t input_count;
    pb_onnx_value *outputs; /* to be written; there is at least one */
    int32_t output_count;
    pb_onnx_ending ending; /* with a remainder, the outputs are those of its graph */
} pb_onnx_call;

/* ---- translate.c ---- */

/* Each takes a value for every input, and gives one for every output. Nothing, as the value of an
 * input that has an initializer, stands for that initializer. */
const pb_onnx_value *pb_onnx_translate_model(pb_onnx_importer *importer,
                                             const pb_onnx_value *inputs);
const pb_onnx_value *pb_onnx_translate_subgraph(const pb_onnx_call *call, const pb_onnx_graph *body,
                                                const pb_onnx_value *inputs);

/* The same for an If's branch, which ends as the call says. */
const pb_onnx_value *pb_onnx_translate_branch(const pb_onnx_call *call, const pb_onnx_graph *body);

/* ---- rules.c ---- */

enum {
    PB_ONNX_MANY = INT32_MAX
};

/* How an op is translated, and all of a node that this honours. Anything else is refused. */
typedef struct pb_onnx_rule {
    const char *op_type;
    void (*translate)(const pb_onnx_call *call);
    int32_t most_inputs, most_outputs;
    /* Names between spaces; "name=0" is honoured only with that value. NULL if the whole node goes
     * to the op table or to a user's definition, which refuse what they do not declare. */
    const char *attributes;
    int64_t before_opset; /* 0, or the first that this rule is not for */
} pb_onnx_rule;

/* NULL if pb does not have the node's op. */
const pb_onnx_rule *pb_onnx_find_rule(const pb_graph *graph, const pb_onnx_node *node,
                                      int64_t opset);
void pb_onnx_apply_rule(const pb_onnx_call *call, const pb_onnx_rule *rule);

/* Translates the call as ONNX's op of that type and opset, on other inputs, and with those of its
 * attributes that this op has. Sets the call's outputs, and gives the first. */
pb_value pb_onnx_delegate(const pb_onnx_call *call, const char *op_type, int64_t opset,
                          const pb_value *inputs, int32_t count);
#define PB_ONNX_DELEGATE(call, op_type, ...)                                                       \
    pb_onnx_delegate((call), (op_type), PB_ONNX_NEWEST_OPSET, (const pb_value[]){__VA_ARGS__},     \
                     (int32_t)(sizeof((const pb_value[]){__VA_ARGS__}) / sizeof(pb_value)))

/* ---- experimental.c and random.c ---- */

/* The last rule of such a list has no op_type. */
extern const pb_onnx_rule pb_onnx_experimental_rules[];
extern const pb_onnx_rule pb_onnx_random_rules[];

/* ---- arguments.c ---- */

/* An input that may be left out, and inputs that must be there and of the right kind. */
pb_onnx_value pb_onnx_input(const pb_onnx_call *call, int32_t position);
pb_value pb_onnx_tensor_input(const pb_onnx_call *call, int32_t position);
pb_onnx_value pb_onnx_sequence_input(const pb_onnx_call *call, int32_t position);

/* A tensor that may be left out, and is then PB_NONE. */
pb_value pb_onnx_optional_input(const pb_onnx_call *call, int32_t position);

/* A tensor that must be there, with a rank in that range. */
pb_value pb_onnx_ranked_input(const pb_onnx_call *call, int32_t position, int32_t least,
                              int32_t most);

/* A tensor of a shape, which may hold ANY_SIZE; PB_NONE if it is left out. */
pb_value pb_onnx_shaped_input(const pb_onnx_call *call, int32_t position, pb_tuple shape);

/* Whether the node names that output; and setting one, unless the node has fewer. */
bool pb_onnx_wants(const pb_onnx_call *call, int32_t position);
void pb_onnx_give(const pb_onnx_call *call, int32_t position, pb_value tensor);

/* An attribute, which has no values if the node lacks it. */
pb_onnx_attribute pb_onnx_list(const pb_onnx_call *call, const char *name);
double pb_onnx_real(const pb_onnx_call *call, const char *name, double fallback);

/* An integer from `least` up to INT32_MAX. A fallback below that makes the attribute required. */
int64_t pb_onnx_size(const pb_onnx_call *call, const char *name, int64_t least, int64_t fallback);

/* The position of an attribute's word among `choices`, which end with NULL; by default 0. */
int32_t pb_onnx_choice(const pb_onnx_call *call, const char *name, const char *const *choices);

/* Entry `position` of an attribute's integers, or `fallback` if the node has no such attribute. */
int64_t pb_onnx_integer(const pb_onnx_call *call, const char *name, int32_t position,
                        int64_t fallback);
const pb_onnx_graph *pb_onnx_subgraph(const pb_onnx_call *call, const char *name);

/* The one element of an integer or bool tensor as an expression, or PB_NO_INDEX if it is not known
 * before a run. */
pb_index pb_onnx_known_scalar(const pb_onnx_call *call, pb_value value);
bool pb_onnx_is_constant(const pb_onnx_call *call, pb_value value, int64_t *element);

/* The tensor that a subgraph takes or gives, where a sequence or an optional is not supported. */
pb_value pb_onnx_require_tensor(const pb_onnx_call *call, pb_onnx_value value);

/* ---- backtracking.c ---- */

/* A place in the building of a graph. Going back to it forgets the blocks and the run-time checks
 * made since; their nodes stay, but nothing uses them. */
typedef struct pb_onnx_mark {
    int32_t block;
    int32_t effect_count;
    const char *origin;
} pb_onnx_mark;

pb_onnx_mark pb_onnx_mark_here(const pb_graph *graph);
void pb_onnx_go_back(pb_graph *graph, pb_onnx_mark mark);

/* Runs body(data). If the model is at fault for a failure (PB_INVALID or PB_UNSUPPORTED), it goes
 * back and returns the error, which the graph's arena owns. Other failures unwind. */
const pb_error *pb_onnx_attempt(pb_graph *graph, void (*body)(void *data), void *data);

/* ---- constants.c ---- */

/* Notes the weights that the graph has already, so that this model's can share or avoid them. */
void pb_onnx_note_weights(pb_onnx_importer *importer);

/* The value that the caller has fixed an input to: a weight, or a literal if it is small. `name`
 * may be changed to keep weights' names apart. */
pb_value pb_onnx_add_fixed_input(pb_onnx_importer *importer, const char *name,
                                 const pb_array *tensor);
/* `reader` is the type of the op that asks for it. */
pb_value pb_onnx_add_initializer(pb_onnx_importer *importer, const pb_onnx_tensor *tensor,
                                 const char *reader);
pb_value pb_onnx_add_attribute_tensor(const pb_onnx_call *call, const pb_onnx_tensor *tensor);
pb_value pb_onnx_reals_literal(pb_graph *graph, const double *values, int32_t count); /* of f32 */
void pb_onnx_constant(const pb_onnx_call *call);

/* ---- opsets.c ---- */

/* A node as the op table takes it. Inputs and attributes change until they are the newest opset's.
 */
typedef struct pb_onnx_table_call {
    const pb_onnx_call *call;
    pb_graph *graph;
    const pb_op_info *op;
    pb_value_vector inputs;
    pb_attribute_vector attributes;
    pb_value *results;
    int32_t result_count;
} pb_onnx_table_call;

static inline pb_value input_at(const pb_onnx_table_call *node, int32_t position) {
    return position < node->inputs.count ? node->inputs.items[position] : PB_NONE;
}

/* Exporters write an empty tensor for an input that is left out. */
static inline bool is_given(const pb_onnx_table_call *node, int32_t position) {
    return input_at(node, position) && !is_empty(node->graph, input_at(node, position));
}

/* The op that ONNX's op of this name becomes, or NULL. */
const pb_op_info *pb_onnx_op_find(const char *op_type);
void pb_onnx_apply_op(const pb_onnx_call *call);

/* The user's own op that is called DOMAIN.TYPE or else TYPE, or NULL; and its translator. */
const pb_definition *pb_onnx_definition_find(const pb_graph *graph, const pb_onnx_node *node);
void pb_onnx_apply_definition(const pb_onnx_call *call);

/* ---- corner_cases.c ---- */

/* Fails the run unless all of `condition` is true. One that is about sizes costs no kernel. */
void pb_onnx_require(pb_graph *graph, pb_value condition, const char *message);

/* Whether an i64 end of a Slice is the greatest integer, of 32 or of 64 bits. */
pb_value pb_onnx_is_greatest(pb_graph *graph, pb_value end);

/* pb_op_apply; and that with the checks and the special values that ONNX's op adds to it. */
void pb_onnx_apply_as_is(pb_onnx_table_call *node);
void pb_onnx_apply_newest(pb_onnx_table_call *node);

/* ---- ml/classes.c ---- */

/* What stands in for a vector of strings: their positions. The metadata gets the strings. */
pb_value pb_onnx_label_positions(const pb_onnx_importer *importer, const char *name,
                                 pb_name_vector labels);

/* ---- resize.c ---- */

/* Resize's input `sizes` for these scales. PB_NONE unless they are floats, one for each axis. */
pb_value pb_onnx_scaled_sizes(const pb_onnx_call *call, pb_value x, pb_value scales);

/* ---- data_sizes.c ---- */

/* For pb_add_size, where nothing bounds a size: a new capacity, or else the bound that the user
 * set, raised to `reach`. */
pb_index pb_onnx_room(const pb_onnx_importer *importer, int64_t typical, pb_index reach);

/* The one element of an integer or bool tensor as a size, which the run reads unless it is known.
 */
pb_index pb_onnx_read_size(pb_graph *graph, pb_value scalar, pb_index bound);

/* Whether a size uses nothing that was read or counted since there were so many symbols. */
bool pb_onnx_is_set_before(pb_graph *graph, pb_index size, int32_t symbol_count);

/* Each makes known, by reading them, the sizes that the op needs to know. `bound` may be
 * PB_NO_INDEX. Inputs that are not lists of sizes are left for the op to report. */
void pb_onnx_read_sizes(pb_onnx_table_call *node, int32_t position, pb_index bound);
void pb_onnx_read_reshape(pb_onnx_table_call *node);
void pb_onnx_read_pads(pb_onnx_table_call *node);
void pb_onnx_read_slice(pb_onnx_table_call *node);

/* Applies Range, whatever is known of its inputs. */
void pb_onnx_range(pb_onnx_table_call *node);

/* ---- branch.c and loop.c ---- */

/* Two ways to give the same outputs, of which a run takes one. Side 0 is for a true condition. */
typedef struct pb_onnx_fork {
    pb_graph *graph;
    pb_value condition;
    int32_t output_count;
    const pb_onnx_value *(*translate)(const void *data, int32_t side);
    const void *data;
    const char *refusals[2]; /* how the error starts, for a run whose side could not be built */

    /* If the sides' ranks differ and the outputs may not be unsettled, only one side is built, and
     * the other's runs fail. It is the one with the declared ranks, or else the usual one. */
    int32_t usual_side;
    bool may_be_unsettled;

    /* Set if the sides go on to this graph's outputs. One of them may then hold what makes no sense
     * at its ranks, so if pb cannot build the unusual side, that fails only its own runs. */
    const pb_onnx_graph *declared;
} pb_onnx_fork;

const pb_onnx_value *pb_onnx_take_fork(const pb_onnx_fork *fork);

void pb_onnx_if(const pb_onnx_call *call);
void pb_onnx_loop(const pb_onnx_call *call);
void pb_onnx_scan(const pb_onnx_call *call);

/* ---- sequence.c ---- */

extern const pb_onnx_rule pb_onnx_sequence_rules[]; /* the last has no op_type */

/* ---- stack.c ---- */

/* A list must not be empty. Whatever has a tensor already is given back. */
pb_onnx_value pb_onnx_as_stack(pb_graph *graph, pb_onnx_value sequence);

/* One with no elements, to go with `like`. Its shape is set before there were so many symbols. */
pb_onnx_value pb_onnx_empty_stack(pb_graph *graph, pb_onnx_value like, int32_t symbol_count);

/* Its table of shapes, even if it is not ragged. */
pb_value pb_onnx_stack_shapes(pb_graph *graph, pb_onnx_value stack);

/* The axes along which a stack of both stacks' elements is ragged. */
uint32_t pb_onnx_differing_axes(pb_graph *graph, pb_onnx_value a, pb_onnx_value b);

/* The stack of one sequence's elements and then another's. The first may be an empty list. */
pb_onnx_value pb_onnx_stack_join(pb_graph *graph, pb_onnx_value first, pb_onnx_value second);

/* The stack of the elements at a vector of places, and the element at a scalar one. */
pb_onnx_value pb_onnx_stack_take(pb_graph *graph, pb_onnx_value stack, pb_value places);
pb_value pb_onnx_stack_element(pb_graph *graph, pb_onnx_value stack, pb_value place);

/* A sequence's elements along a new first axis, and a stack's end to end along an axis that they
 * have. They must agree on the other axes. */
pb_value pb_onnx_stacked_evenly(pb_graph *graph, pb_onnx_value sequence);
pb_value pb_onnx_stack_concatenate(pb_graph *graph, pb_onnx_value stack, int32_t axis);

/* ---- unsupported_ops.c ---- */

/* Fails, listing all of them, if the model needs ops that pb does not have.  */
void pb_onnx_require_support(const pb_onnx_importer *importer);

/* ---- state.c ---- */

/* What a graph gives for one of its outputs: the value, unless that only goes on into a state. */
pb_onnx_value pb_onnx_leave_graph(const pb_onnx_importer *importer, const pb_onnx_port *output,
                                  pb_onnx_value value);

/* If `current` is a state that grows along this axis: the variable that it is the start of, with
 * room for `length` there. An op may write to that in place. Otherwise PB_NONE. */
pb_value pb_onnx_state_room(const pb_onnx_importer *importer, pb_value current, int32_t axis,
                            pb_index length);

/* ---- inputs_outputs.c ---- */

/* Translates the model, with its inputs and outputs as those of the current entry point. */
void pb_onnx_import_entry(pb_onnx_importer *importer);

/* Translates the model, on values of the graph. */
void pb_onnx_import_call(pb_onnx_importer *importer, const pb_value *given, size_t given_count,
                         pb_value *results, size_t result_count);

#endif
