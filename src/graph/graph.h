/* The primitive graph: a pure list of nodes in which each comes after its inputs.
 *
 * A pb_value is a node's position in that list. Nodes are immutable and interned, so building the
 * same node twice gives one value. Constructors check their inputs and fail through the graph's
 * arena with a message that starts with the current origin.
 */
#ifndef PB_GRAPH_GRAPH_H
#define PB_GRAPH_GRAPH_H

#include "base/metadata.h"
#include "graph/number_format.h"
#include "graph/scalar.h"
#include "index/shape.h"
#include "platform/file.h"
#include "platform/file_set.h"

typedef PB_VECTOR(pb_value) pb_value_vector;

typedef enum pb_node_kind {
    /* Leaves. */
    PB_NODE_INPUT,
    PB_NODE_LITERAL,
    PB_NODE_WEIGHT,
    PB_NODE_VARIABLE,
    PB_NODE_INDEX,     /* `expression`, of the node's own coordinates and of symbols, as an i64 */
    PB_NODE_PARAMETER, /* a value that a loop carries, as its body sees it */

    /* `op` on inputs of one shape. */
    PB_NODE_MAP,
    /* (source): source[subscripts] where `guard` holds, else `fill`. Subscripts and guard are in
     * the node's own coordinates. */
    PB_NODE_VIEW,
    /* The inputs, end to end along `axis`. */
    PB_NODE_CONCAT,
    /* (data, k indices of one shape I): result[i..., r...] = data[index_1[i...], ..., r...], of
     * shape I + data.shape[k:]. A negative index counts from the end; one that is still out of
     * range fails the run. */
    PB_NODE_GATHER,
    /* (data, updates, k indices): data, with each update combined by `op` into the element that a
     * gather would read, in row-major order of I. PB_COPY replaces. */
    PB_NODE_SCATTER,
    /* Combines by `op` along `axes`, which the result drops. */
    PB_NODE_REDUCE,
    /* The inclusive running combination by `op` along `axis`. */
    PB_NODE_SCAN,
    /* The i64 positions that sort the input along `axis`, or with `gives_keys` the elements there.
     * It is stable in either direction, and NaN is the greatest. The result is a window of the
     * sorted axis, which starts at `expression`. */
    PB_NODE_SORT,
    /* (boxes[..., n, 4], quotas[..., n], thresholds[..., n]): which boxes are kept, in going along
     * n. One is dropped if its intersection over union with a kept one exceeds its threshold. Once
     * as many are kept as a box's quota, it and all the rest are dropped. */
    PB_NODE_SUPPRESS,
    /* (x[rows, features], links[slots], thresholds[slots]): the slot in which each row ends, in
     * each of `position` decision trees, as i32 [rows, trees]. Tree t starts in slot t. A link
     * holds a feature and the next slot, which is one less if that feature is at most the
     * threshold. A walk ends where it stays. Kernels trust the links, as they do a view's
     * subscripts. */
    PB_NODE_DESCEND,
    /* (real part, imaginary part): part `position` of the discrete Fourier transform along the last
     * axis, in some `form`. It is never scaled, and may keep only its first results. The two parts
     * are nodes that share a kernel. */
    PB_NODE_FOURIER,
    /* (matrices[..., m, n]): the factors of each, packed as its `factorization` says. */
    PB_NODE_FACTOR,
    /* (l[..., n, n], b[..., n, k]): the x for which l x = b. It reads only l's lower triangle. */
    PB_NODE_SOLVE,
    /* (a[batch..., rows..., sums...], b[batch..., sums..., columns...]): the sums of products, of
     * shape [batch..., rows..., columns...]. Convolution is this, over a window view. */
    PB_NODE_CONTRACT,

    /* Result number `position` of a kernel that the user wrote: see custom.h. */
    PB_NODE_CUSTOM,

    /* (condition, n results of blocks[0], n results of blocks[1]). It has no type of its own. */
    PB_NODE_IF,
    /* (trip count, n initial values, n parameters, n next values), with the body in blocks[0] and
     * the counter in `expression`. It goes on while the first carried value, a bool, is true. */
    PB_NODE_LOOP,
    /* Result number `position` of an if or a loop. */
    PB_NODE_RESULT,

    /* Effects, which have no value. */
    PB_NODE_SIZE, /* (an i64 scalar): sets the data symbol `expression`, for all later nodes */
    /* Fails the run, with `name` as the message, if `expression` is negative; or, given a tensor of
     * bools instead, if one of them is false. */
    PB_NODE_CHECK,
} pb_node_kind;

/* With n the length, result k is the sum over j of x[j] * exp(-+2 pi i j k / n). */
typedef enum pb_fourier_form {
    PB_FOURIER_FORWARD,   /* with the minus */
    PB_FOURIER_INVERSE,   /* with the plus */
    PB_FOURIER_FROM_REAL, /* forward, of a real part alone. It gives the first n/2 + 1 results */
    /* Inverse, of such n/2 + 1 bins and the conjugates that follow them, where n is `expression`.
     * Bins 0 and n/2 count as real, and the result has no imaginary part. */
    PB_FOURIER_TO_REAL,
    PB_FOURIER_FORM_COUNT
} pb_fourier_form;

typedef enum pb_factorization {
    /* [n, n]: the lower triangular L for which L L' has the matrix's lower triangle. It is NaN from
     * the first column whose pivot is not positive. */
    PB_CHOLESKY,
    /* [m, n + 2]: L below the diagonal, without its ones, and U. Two columns of row numbers follow,
     * at pb_lu_column. The pivot is the first of the largest magnitude, and 0 divides nothing. */
    PB_LU,
    /* [1 + n, n]: a row of the ascending eigenvalues of the symmetric matrix with this lower
     * triangle, and the vectors below them. Each one's element of largest magnitude is positive. */
    PB_EIGEN,
    /* [1 + n + m, n], where m >= n: a row of descending singular values, then the right vectors,
     * with signs as above, and then the left ones. Both forms are all NaN unless all is finite. */
    PB_SINGULAR,
    PB_FACTORIZATION_COUNT
} pb_factorization;

/* How many axes of each sort a contraction has. */
typedef struct pb_contraction {
    int32_t batch, rows, columns, sums;
    /* Only in a graph for one target: its f32 operands are TF32, or its i8 ones hold e4m3. */
    pb_number_format format;
    /* If the right operand is quantised, a target may round the left to bytes, with a scale for
     * each 32 or fewer neighbours along the sum. The interpreter does not. */
    bool may_round_left;
    bool may_split_left; /* or round it to two such bytes, the second for what the first loses */
} pb_contraction;

/* Fields that a kind does not use are zero. Reduce, scan and contract accumulate in
 * pb_type_widened(type). */
typedef struct pb_node {
    pb_node_kind kind;
    pb_type type;
    pb_tuple shape;
    int32_t input_count;
    const pb_value *inputs;
    int32_t block;      /* the branch or loop body that runs it; 0 is the top level */
    const char *origin; /* the user's layer; never NULL, and no part of the node's identity */

    const char *name; /* input, weight, variable, check */
    const void *data; /* literal, weight, variable (NULL for zeros), custom; perhaps unaligned */
    pb_scalar_op op;
    pb_number_format format; /* of the codes that a map dequantises */
    pb_index expression;
    pb_tuple subscripts;
    pb_guard guard;
    pb_bits fill;
    int32_t axis;
    uint32_t axes; /* a bit for each. Along those of a scatter, updates that meet are equal */
    bool descending, gives_keys;
    pb_fourier_form form;
    pb_factorization factorization;
    pb_contraction contraction;
    int32_t blocks[2];
    int32_t position; /* result, custom, fourier, descend; also tells apart a block's parameters */
} pb_node;

typedef struct pb_named_value {
    const char *name;
    pb_value value;
    pb_value updated; /* of an output: the input whose memory it may take over, or PB_NONE */
} pb_named_value;

typedef struct pb_assignment {
    pb_value variable;
    pb_value value;
} pb_assignment;

typedef struct pb_graph_entry_point {
    const char *name;
    pb_value_vector inputs;
    PB_VECTOR(pb_named_value) outputs;
    PB_VECTOR(pb_assignment) assignments;
    pb_value_vector effects; /* its size and check nodes, of every block */
} pb_graph_entry_point;

struct pb_graph {
    pb_arena *arena;
    pb_index_pool *indices;
    PB_VECTOR(const pb_node *) nodes; /* place 0 is unused: it is PB_NONE */
    PB_VECTOR(int32_t) block_parents;
    PB_VECTOR(pb_graph_entry_point) entries;
    pb_value_vector variables;
    pb_map interned;
    struct pb_known_values *known; /* the memory of known_values.h */

    /* Where new nodes go: the last entry point, in this block, under this origin. */
    int32_t block;
    const char *origin;

    /* The layers that the option "keep" holds in float32. Rewriting keeps it. */
    const char *const *kept;

    /* Named tensors whose values the graph has built in, as leaves that need not be among its
     * nodes. New weights must agree with them. Rewriting keeps them. */
    PB_VECTOR(const pb_node *) folded;

    /* What a model says of itself, for the program's users. Rewriting does not keep it. */
    pb_metadata metadata;

    /* Of the public building calls. */
    pb_map loop_counters; /* of the blocks that are loops' bodies, by block */
    pb_error *error;      /* the first failure */
    const char *label;    /* from pb_graph_label, or NULL */
    PB_VECTOR(const struct pb_definition *) definitions; /* from pb_define_ops */
    pb_map op_counts;     /* how often each op was added, for the origins of unlabelled ones */
    pb_file_set files;    /* those that were imported */
    pb_mappings mappings; /* of those, in which weights may lie. Rewriting keeps them */
};

/* An empty graph with the entry point "main". Graphs may share a pool. */
pb_graph *pb_graph_new(pb_arena *arena, pb_index_pool *indices);

/* The pointer lives as long as the arena. */
static inline const pb_node *pb_node_at(const pb_graph *graph, pb_value value) {
    return graph->nodes.items[value];
}

/* The entry point that new inputs, outputs and effects go to. */
static inline pb_graph_entry_point *pb_current_entry(const pb_graph *graph) {
    return &graph->entries.items[graph->entries.count - 1];
}

/* Fails with "<origin>: <message>". */
_Noreturn void pb_graph_fail(const pb_graph *graph, pb_code code, const char *format, ...)
    PB_PRINTF(3, 4);

/* Fails with PB_INVALID and this message unless the condition holds. */
#define PB_REQUIRE(graph, condition, ...)                                                          \
    ((condition) ? (void)0 : pb_graph_fail((graph), PB_INVALID, __VA_ARGS__))

/* Whether a node's origin is one of `kept`, or matches it as a shell pattern. */
bool pb_is_kept(const pb_graph *graph, const pb_node *node);

/* For messages, such as "f32[2, n]". */
const char *pb_value_format(const pb_graph *graph, pb_value value);

const char *pb_node_kind_name(pb_node_kind kind);

/* For messages, such as "reduce add f32[2]". */
const char *pb_node_describe(const pb_graph *graph, pb_value value);

/* ---- Entry points ---- */

/* Renames "main" instead, while that is the only one and is still empty. */
void pb_add_entry(pb_graph *graph, const char *name);
void pb_add_output(pb_graph *graph, const char *name, pb_value value);
void pb_add_assignment(pb_graph *graph, pb_value variable, pb_value value);

/* For each value, whether the entry point needs it. Its inputs always count as needed, and so does
 * an if or a loop that checks data. */
bool *pb_graph_live(const pb_graph *graph, const pb_graph_entry_point *entry);

/* For each value, whether `value` is computed from it. That includes `value` itself. */
bool *pb_graph_sources(const pb_graph *graph, pb_value value);

/* ---- Nodes ---- */

/* The number of elements at the typical sizes. */
double pb_typical_size(const pb_graph *graph, const pb_tuple *shape);
double pb_value_size(const pb_graph *graph, pb_value value);

/* Whether a symbol occurs in the node's own shape or expressions. */
bool pb_node_has_symbols(const pb_graph *graph, const pb_node *node);

static inline bool pb_node_is_map(const pb_node *node, pb_scalar_op op) {
    return node->kind == PB_NODE_MAP && node->op == op;
}

/* Whether the result is a function of the node's inputs and fields: an index, or a map to a
 * contraction in the list of kinds. */
static inline bool pb_node_computes(const pb_node *node) {
    return node->kind == PB_NODE_INDEX ||
           (node->kind >= PB_NODE_MAP && node->kind <= PB_NODE_CONTRACT);
}

/* Checks and interns a node, in the current block and under the current origin. Leaves other than
 * parameters and indices always go to the top level. It works out the type and shape where the
 * inputs decide them, and enters inputs, variables and effects in their lists. It copies the node's
 * inputs and name, but not its data. Every other constructor ends here.
 *
 * In a node, extents that must be equal are the same expression. The other constructors accept any
 * that may be equal, and add a run-time check and a view. */
pb_value pb_node_add(pb_graph *graph, const pb_node *node);

/* The same for an altered copy of a node. A view is composed with its source, if that is one. */
pb_value pb_node_rebuild(pb_graph *graph, const pb_node *node);

pb_value pb_node_input(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape);

/* `data` is not copied: it must live as long as the graph. */
pb_value pb_node_literal(pb_graph *graph, pb_type type, const pb_tuple *shape, const void *data);
pb_value pb_node_weight(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape,
                        const void *data);
pb_value pb_node_variable(pb_graph *graph, const char *name, pb_type type, const pb_tuple *shape,
                          const void *data);

/* Adds a literal or a weight to graph->folded, under that name. Gives `leaf`. */
pb_value pb_note_folded(pb_graph *graph, const char *name, pb_value leaf);

/* One element throughout a shape: a view of a scalar literal. */
pb_value pb_node_splat(pb_graph *graph, pb_type type, const pb_tuple *shape, pb_bits bits);
bool pb_node_is_splat(const pb_graph *graph, pb_value value, pb_bits *bits);

pb_value pb_node_index(pb_graph *graph, const pb_tuple *shape, pb_index expression);

/* Operands that `op` does not take are PB_NONE. Nothing broadcasts: use a view. */
pb_value pb_node_map(pb_graph *graph, pb_scalar_op op, pb_value a, pb_value b, pb_value c);
pb_value pb_node_map_with_bits(pb_graph *graph, pb_scalar_op op, pb_value a, pb_bits b);
pb_value pb_node_cast(pb_graph *graph, pb_value value, pb_type type); /* itself, if of that type */
pb_value pb_node_bitcast(pb_graph *graph, pb_value value, pb_type type);

/* A cast that is pb's own doing. From f32 to a 16-bit float, only a stored value must be rounded.
 */
pb_value pb_node_narrow(pb_graph *graph, pb_value value, pb_type type);

/* (codes - zeros) * scales, where each of `codes` is a byte with a code of `format` in its low
 * bits. One of `zeros` and `scales` may be PB_NONE. */
pb_value pb_node_dequantize(pb_graph *graph, pb_number_format format, pb_value codes,
                            pb_value zeros, pb_value scales);

/* The integers that such codes stand for, in their own type. */
pb_value pb_node_decode(pb_graph *graph, pb_number_format format, pb_value codes);

/* A view of a view is composed into one, unless both have guards and their fills differ. A view
 * that changes nothing is its source. Where composing would give unwieldy subscripts, or a third
 * view would follow two, a copy goes between. */
pb_value pb_node_view(pb_graph *graph, pb_value source, const pb_tuple *shape,
                      const pb_tuple *subscripts);
pb_value pb_node_guarded_view(pb_graph *graph, pb_value source, const pb_tuple *shape,
                              const pb_tuple *subscripts, pb_guard guard, pb_bits fill);

/* The first value under a chain of views. */
pb_value pb_under_views(const pb_graph *graph, pb_value value);

/* The axes, a bit for each, along which a value's elements may differ: all but a broadcast's. */
uint32_t pb_varying_axes(const pb_graph *graph, pb_value value);

/* The common views. Axis k of a transpose is axis order[k] of its source. A broadcast aligns the
 * last axes, and stretches those of extent 1, also where that is a symbolic size in some runs. */
pb_value pb_node_reshape(pb_graph *graph, pb_value source, const pb_tuple *shape);
pb_value pb_node_transpose(pb_graph *graph, pb_value source, const int32_t *order);
pb_value pb_node_broadcast(pb_graph *graph, pb_value source, const pb_tuple *shape);

/* The size that two broadcast to, or PB_NO_INDEX if they cannot. The run checks that they do. */
pb_index pb_broadcast_size(pb_graph *graph, pb_index a, pb_index b);

/* The source, seen with extents that are assumed equal to its own. If one cannot be, the source. */
pb_value pb_node_conform(pb_graph *graph, pb_value source, const pb_tuple *shape);

/* `count` elements from `start` along one axis. */
pb_value pb_node_slice(pb_graph *graph, pb_value source, int32_t axis, pb_index start,
                       pb_index count);

pb_value pb_node_concat(pb_graph *graph, const pb_value *inputs, int32_t count, int32_t axis);
pb_value pb_node_gather(pb_graph *graph, pb_value data, const pb_value *indices, int32_t count);
pb_value pb_node_scatter(pb_graph *graph, pb_scalar_op combiner, pb_value data, pb_value updates,
                         const pb_value *indices, int32_t count);
pb_value pb_node_reduce(pb_graph *graph, pb_scalar_op combiner, pb_value source, uint32_t axes);
pb_value pb_node_scan(pb_graph *graph, pb_scalar_op combiner, pb_value source, int32_t axis);
pb_value pb_node_sort(pb_graph *graph, pb_value source, int32_t axis, bool descending);

/* Only `count` of a sort's positions, from `first`. They must be within the axis. */
pb_value pb_node_sort_window(pb_graph *graph, pb_value source, int32_t axis, bool descending,
                             pb_index first, pb_index count);

/* The operands share a type. The result's is that one, or a wider one of the same class; integers
 * of any types may give i32. */
pb_value pb_node_contract(pb_graph *graph, pb_value a, pb_value b, pb_contraction axes,
                          pb_type type);

/* ---- Control flow and sizes ---- */

/* Nodes made between these two belong to a new block, and may use the values of the blocks around
 * it. Only the block's if or loop may use its values from outside. */
int32_t pb_block_begin(pb_graph *graph);
void pb_block_end(pb_graph *graph);

/* Whether `inner` is `outer` or lies within it. */
bool pb_block_encloses(const pb_graph *graph, int32_t outer, int32_t inner);

/* How many results an if or a loop has. */
int32_t pb_control_result_count(const pb_node *control);

pb_value pb_node_parameter(pb_graph *graph, int32_t position, pb_type type, const pb_tuple *shape);
pb_value pb_node_if(pb_graph *graph, pb_value condition, const int32_t blocks[2],
                    const pb_value *then_results, const pb_value *else_results, int32_t count);
pb_value pb_node_loop(pb_graph *graph, pb_value trip_count, int32_t block, pb_index counter,
                      const pb_value *initial, const pb_value *parameters, const pb_value *next,
                      int32_t count);
pb_value pb_node_result(pb_graph *graph, pb_value control, int32_t position);
pb_value *pb_node_results(pb_graph *graph, pb_value control); /* all of them */

/* A data symbol with the value of an i64 scalar. The run fails unless that is in [0, bound].
 * A bound that is a capacity is raised instead. */
pb_index pb_add_size(pb_graph *graph, pb_value scalar, pb_index bound);

/* The one that has been read from this scalar, in this block or one around it; or PB_NO_INDEX.
 * Unless `bound` is PB_NO_INDEX, it must have that bound. */
pb_index pb_size_read_from(const pb_graph *graph, pb_value scalar, pb_index bound);

/* Room for a size that has no limit. Any shape may use it, a variable's as a whole axis, but no
 * result may depend on it. Raising it enlarges those variables with zeros, and starts the run again
 * if other tensors have it. The same name gives the same capacity, and NULL a new one. */
pb_index pb_add_capacity(pb_graph *graph, const char *name, int64_t typical);

/* Makes `room`, a capacity, at least `size`. Any other room is checked, with the message `what`. */
void pb_reserve(pb_graph *graph, pb_index room, pb_index size, const char *what);

/* False if `condition >= 0` (or `a == b`) is provably wrong. If it cannot be proved either way, it
 * is checked at run time, where `what` becomes the message. */
bool pb_assume(pb_graph *graph, pb_index condition, const char *what);
bool pb_assume_equal(pb_graph *graph, pb_index a, pb_index b);

/* Whether that is proved, or was assumed in this block or one around it. */
bool pb_is_assumed(const pb_graph *graph, pb_index condition);
bool pb_is_assumed_equal(const pb_graph *graph, pb_index a, pb_index b);

/* Of two sizes that are equal in every run, the one to go on with. */
pb_index pb_simpler_size(const pb_graph *graph, pb_index a, pb_index b);

/* Fails the run with the message `what` unless all of a tensor of bools is true. */
void pb_add_check(pb_graph *graph, pb_value condition, const char *what);

/* Checks every rule of this file. A broken one is a PB_INTERNAL failure, except that an entry point
 * which uses an input or size of another is PB_INVALID. */
void pb_graph_verify(const pb_graph *graph);

#endif
