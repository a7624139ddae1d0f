/* Builds a Llama-style language model through the API, and saves it with its two entry points:
 *
 *     chat_compile CONFIG.json MODEL.safetensors OUT.pbart [TARGET]
 *
 * The entry points share the weights, and the key-value cache, whose tensors are variables: they
 * stay on the device, and are updated in place. The graph only declares the weights. pb reads them
 * from the file when they are bound to the compiled program. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "building.h"
#include "chat.h"
#include "json_file.h"

enum {
    TYPICAL_PROMPT = 48,
    MAX_SETTING = 1 << 20, /* far above any model's vocabulary, width or depth */
    NAME_SIZE = 128
};

typedef struct layer {
    pb_value attention_norm, query, key, value, out;
    pb_value mlp_norm, gate, up, down;
    pb_value key_cache, value_cache; /* [1, kv_heads, CONTEXT, head_size] */
} layer;

typedef struct model {
    pb_graph *graph;
    pb_type type; /* of the weights */
    pb_dim width, hidden, heads, kv_heads, head_size, layer_count;
    double theta; /* the base of the rotary embedding's wavelengths */
    char norm_attributes[NAME_SIZE];
    pb_value embeddings, final_norm, head;
    layer *layers;
} model;

/* What all layers of one entry point share. */
typedef struct step {
    pb_dim length;
    pb_value start;          /* [1] */
    pb_value cosines, sines; /* [length, head_size / 2] */
    pb_value visible;        /* [length, CONTEXT] */
} step;

/* ---- Weights and variables ---- */

static pb_dim size_setting(const cJSON *config, const char *key) {
    double size = number_member(config, key);
    if (size < 1 || size > MAX_SETTING) {
        die("the model's %s is out of range", key);
    }
    return (pb_dim)size;
}

static pb_type type_setting(const cJSON *config) {
    static const char *const names[] = {
        [PB_F32] = "float32", [PB_F16] = "float16", [PB_BF16] = "bfloat16"};
    const char *key = cJSON_HasObjectItem(config, "dtype") ? "dtype" : "torch_dtype";
    const char *name = cJSON_GetStringValue(member(config, key));
    for (pb_type type = PB_F32; name && type <= PB_BF16; type++) {
        if (strcmp(names[type], name) == 0) {
            return type;
        }
    }
    die("the model's %s is not float32, float16 or bfloat16", key);
}

static pb_value declare_weight(const model *m, const char *name, const pb_dim *shape, size_t rank) {
    size_t size = pb_type_bits(m->type) / 8 * shape[0] * (rank == 2 ? shape[1] : 1);
    void *zeros = allocate(size, 1);
    pb_value weight = pb_weight(m->graph, name, m->type, shape, rank, zeros, size);
    free(zeros);
    return weight;
}

static pb_value layer_weight(const model *m, int number, const char *part, const pb_dim *shape,
                             size_t rank) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "model.layers.%d.%s.weight", number, part);
    return declare_weight(m, name, shape, rank);
}

static pb_value layer_cache(const model *m, int number, const char *part) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s.%d", part, number);
    return pb_variable(m->graph, name, PB_F32, SHAPE(1, m->kv_heads, CONTEXT, m->head_size), NULL,
                       0);
}

static void add_layer(model *m, int number) {
    layer *l = &m->layers[number];
    pb_dim kv_width = m->kv_heads * m->head_size;
    l->attention_norm = layer_weight(m, number, "input_layernorm", SHAPE(m->width));
    l->query = layer_weight(m, number, "self_attn.q_proj", SHAPE(m->width, m->width));
    l->key = layer_weight(m, number, "self_attn.k_proj", SHAPE(kv_width, m->width));
    l->value = layer_weight(m, number, "self_attn.v_proj", SHAPE(kv_width, m->width));
    l->out = layer_weight(m, number, "self_attn.o_proj", SHAPE(m->width, m->width));
    l->mlp_norm = layer_weight(m, number, "post_attention_layernorm", SHAPE(m->width));
    l->gate = layer_weight(m, number, "mlp.gate_proj", SHAPE(m->hidden, m->width));
    l->up = layer_weight(m, number, "mlp.up_proj", SHAPE(m->hidden, m->width));
    l->down = layer_weight(m, number, "mlp.down_proj", SHAPE(m->width, m->hidden));
    l->key_cache = layer_cache(m, number, "keys");
    l->value_cache = layer_cache(m, number, "values");
}

static bool is_on(const cJSON *config, const char *key) {
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(config, key);
    return value && !cJSON_IsNull(value) && !cJSON_IsFalse(value);
}

static model declare_model(const char *config_path) {
    cJSON *config = read_json(config_path);
    model m = {.graph = pb_graph_create(),
               .type = type_setting(config),
               .theta = number_member(config, "rope_theta"),
               .width = size_setting(config, "hidden_size"),
               .hidden = size_setting(config, "intermediate_size"),
               .heads = size_setting(config, "num_attention_heads"),
               .kv_heads = size_setting(config, "num_key_value_heads"),
               .layer_count = size_setting(config, "num_hidden_layers")};
    m.head_size = m.width / m.heads;
    const char *family = cJSON_GetStringValue(member(config, "model_type"));
    if (!family || strcmp(family, "llama") != 0 || m.head_size < 2 ||
        is_on(config, "rope_scaling") || is_on(config, "attention_bias") ||
        is_on(config, "mlp_bias")) {
        die("%s: this example builds only Llama models with no biases and no rope_scaling",
            config_path);
    }
    snprintf(m.norm_attributes, NAME_SIZE, "epsilon=%g", number_member(config, "rms_norm_eps"));

    const pb_dim table[] = {size_setting(config, "vocab_size"), m.width};
    m.embeddings = declare_weight(&m, "model.embed_tokens.weight", table, 2);
    m.final_norm = declare_weight(&m, "model.norm.weight", SHAPE(m.width));
    bool is_tied = is_on(config, "tie_word_embeddings");
    m.head = is_tied ? m.embeddings : declare_weight(&m, "lm_head.weight", table, 2);
    m.layers = allocate(m.layer_count, sizeof(layer));
    for (int number = 0; number < m.layer_count; number++) {
        add_layer(&m, number);
    }
    cJSON_Delete(config);
    return m;
}

/* ---- The computation, in float32 whatever the weights' type ---- */

static pb_value linear(pb_graph *g, pb_value x, pb_value weight) {
    return pb_gemm(g, x, pb_cast(g, weight, "to=f32"), PB_NONE, "transB=1");
}

static pb_value normalize(const model *m, pb_value x, pb_value scale) {
    pb_graph *g = m->graph;
    return pb_rms_normalization(g, x, pb_cast(g, scale, "to=f32"), m->norm_attributes);
}

/* From [length, heads * head_size] to [1, heads, length, head_size]. */
static pb_value split_heads(const model *m, const step *s, pb_value x, pb_dim heads) {
    pb_graph *g = m->graph;
    pb_value split = pb_reshape(g, x, DIMS(g, 1, s->length, heads, m->head_size), NULL);
    return pb_transpose(g, split, "perm=0,2,1,3");
}

static pb_value rotate(pb_graph *g, const step *s, pb_value x) {
    return pb_rotary_embedding(g, x, s->cosines, s->sines, PB_NONE, NULL);
}

/* Writes into the cache, and gives all of it. */
static pb_value remember(pb_graph *g, const step *s, pb_value cache, pb_value x) {
    pb_value updated = pb_tensor_scatter(g, cache, x, s->start, NULL);
    pb_assign(g, cache, updated);
    return updated;
}

static pb_value attend(const model *m, const layer *l, const step *s, pb_value x) {
    pb_graph *g = m->graph;
    pb_value queries = rotate(g, s, split_heads(m, s, linear(g, x, l->query), m->heads));
    pb_value keys = rotate(g, s, split_heads(m, s, linear(g, x, l->key), m->kv_heads));
    pb_value values = split_heads(m, s, linear(g, x, l->value), m->kv_heads);
    keys = remember(g, s, l->key_cache, keys);
    values = remember(g, s, l->value_cache, values);
    pb_value seen =
        pb_attention(g, queries, keys, values, s->visible, PB_NONE, PB_NONE, PB_NONE, NULL);
    seen = pb_transpose(g, seen, "perm=0,2,1,3");
    return linear(g, pb_reshape(g, seen, DIMS(g, s->length, m->width), NULL), l->out);
}

static pb_value feed_forward(pb_graph *g, const layer *l, pb_value x) {
    pb_value gate = linear(g, x, l->gate);
    return linear(g, pb_swiglu(g, gate, linear(g, x, l->up), NULL), l->down);
}

static pb_value count_to(pb_graph *g, pb_dim end) {
    return pb_range(g, DIMS(g, 0), DIMS(g, end), DIMS(g, 1), NULL);
}

static step begin_step(const model *m, pb_dim length) {
    pb_graph *g = m->graph;
    step s = {.length = length, .start = pb_input(g, "start", PB_I64, SHAPE(1))};
    pb_value positions = pb_unsqueeze(g, pb_add(g, count_to(g, length), s.start), DIMS(g, 1));
    s.visible = pb_less_or_equal(g, count_to(g, CONTEXT), positions);

    /* Each pair of a head's elements turns more slowly than the one before, by a fixed ratio. */
    pb_value ratio = pb_scalar(g, PB_F64, pow(m->theta, -2 / (double)m->head_size));
    pb_value rates = pb_cast(g, pb_pow(g, ratio, count_to(g, m->head_size / 2)), "to=f32");
    pb_value angles = pb_mul(g, pb_cast(g, positions, "to=f32"), rates);
    s.cosines = pb_cos(g, angles);
    s.sines = pb_sin(g, angles);
    return s;
}

static void add_entry(const model *m, const char *name, pb_dim length) {
    pb_graph *g = m->graph;
    pb_graph_entry(g, name);
    pb_graph_label(g, "embedding");
    pb_value tokens = pb_input(g, "tokens", PB_I64, SHAPE(length));
    step s = begin_step(m, length);
    pb_value x = pb_cast(g, pb_gather(g, m->embeddings, tokens, NULL), "to=f32");

    for (int number = 0; number < m->layer_count; number++) {
        const layer *l = &m->layers[number];
        char label[NAME_SIZE];
        snprintf(label, sizeof label, "layer %d", number);
        pb_graph_label(g, label);
        x = pb_add(g, x, attend(m, l, &s, normalize(m, x, l->attention_norm)));
        x = pb_add(g, x, feed_forward(g, l, normalize(m, x, l->mlp_norm)));
    }

    pb_graph_label(g, "head");
    pb_value last = pb_slice(g, x, DIMS(g, -1), DIMS(g, length), PB_NONE, PB_NONE);
    pb_value logits = linear(g, normalize(m, last, m->final_norm), m->head);
    pb_output(g, "next", pb_arg_max(g, logits, "axis=1 keepdims=0"));
}

static void save_with_weights(const pb_program *program, const char *weights, const char *path) {
    pb_options *options = pb_options_create();
    pb_options_set(options, "weights", weights);
    pb_options_set(options, "ignore_extra_weights", "on"); /* such as a tied head's copy */
    pb_program *bound = NULL;
    require(pb_program_bind(program, options, &bound));
    require(pb_save(bound, path));
    pb_program_free(bound);
    pb_options_free(options);
}

int main(int count, char **arguments) {
    if (count != 4 && count != 5) {
        die("usage: chat_compile CONFIG.json MODEL.safetensors OUT.pbart [TARGET]");
    }
    model m = declare_model(arguments[1]);
    add_entry(&m, "prefill", pb_graph_dim(m.graph, "length", 1, TYPICAL_PROMPT, CONTEXT));
    add_entry(&m, "decode", 1);

    pb_options *options = pb_options_create();
    pb_options_set(options, "target", count == 5 ? arguments[4] : "cpu");
    pb_options_set(options, "weights", "external");
    pb_program *program = NULL;
    require(pb_compile(m.graph, options, &program));
    pb_options_free(options);
    pb_graph_free(m.graph);
    free(m.layers);
    save_with_weights(program, arguments[2], arguments[3]);
    pb_program_free(program);
    return 0;
}
