/* Builds a Llama-style language model through the API, and saves it with its two entry points:
 *
 *     chat_compile CONFIG.json MODEL.safetensors OUT.pbart [TARGET]
 *
 * The entry points share the weights, and the key-value cache, whose tensors are variables: they
 * stay on the device, and are updated in place. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "building.h"
#include "chat.h"
#include "json_file.h"
#include "safetensors.h"

enum {
    TYPICAL_PROMPT = 48,
    MAX_SETTING = 1 << 16, /* far above any model's width or depth */
    NAME_SIZE = 128
};

typedef struct layer {
    pb_value attention_norm, query, key, value, out;
    pb_value mlp_norm, gate, up, down;
    pb_value key_cache, value_cache; /* [1, kv_heads, CONTEXT, head_size] */
} layer;

typedef struct model {
    pb_graph *graph;
    pb_dim width, heads, kv_heads, head_size, layer_count;
    char norm_attributes[NAME_SIZE];
    pb_value embeddings, final_norm, head;
    pb_value cosines, sines; /* [CONTEXT, head_size] */
    layer *layers;
} model;

/* What all layers of one entry point share. */
typedef struct step {
    pb_dim length;
    pb_value start;          /* [1] */
    pb_value cosines, sines; /* [length, head_size] */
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

/* Rotary embedding turns elements i and i + head_size / 2 together. The sines carry its sign. */
static void add_rotations(model *m, double theta) {
    size_t count = CONTEXT * m->head_size;
    float *cosines = allocate(count, sizeof(float));
    float *sines = allocate(count, sizeof(float));
    pb_dim half = m->head_size / 2;
    for (pb_dim position = 0; position < CONTEXT; position++) {
        for (pb_dim i = 0; i < m->head_size; i++) {
            double angle = (double)position * pow(theta, -(double)(i % half) / (double)half);
            cosines[position * m->head_size + i] = (float)cos(angle);
            sines[position * m->head_size + i] = (float)(i < half ? -sin(angle) : sin(angle));
        }
    }
    size_t size = count * sizeof(float);
    m->cosines = pb_literal(m->graph, PB_F32, SHAPE(CONTEXT, m->head_size), cosines, size);
    m->sines = pb_literal(m->graph, PB_F32, SHAPE(CONTEXT, m->head_size), sines, size);
    free(cosines);
    free(sines);
}

static pb_value layer_weight(const model *m, const safetensors *weights, int number,
                             const char *part) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "model.layers.%d.%s.weight", number, part);
    return safetensors_weight(weights, m->graph, name);
}

static pb_value layer_cache(const model *m, int number, const char *part) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s.%d", part, number);
    return pb_variable(m->graph, name, PB_F32, SHAPE(1, m->kv_heads, CONTEXT, m->head_size), NULL,
                       0);
}

static void add_layer(model *m, const safetensors *weights, int number) {
    layer *l = &m->layers[number];
    l->attention_norm = layer_weight(m, weights, number, "input_layernorm");
    l->query = layer_weight(m, weights, number, "self_attn.q_proj");
    l->key = layer_weight(m, weights, number, "self_attn.k_proj");
    l->value = layer_weight(m, weights, number, "self_attn.v_proj");
    l->out = layer_weight(m, weights, number, "self_attn.o_proj");
    l->mlp_norm = layer_weight(m, weights, number, "post_attention_layernorm");
    l->gate = layer_weight(m, weights, number, "mlp.gate_proj");
    l->up = layer_weight(m, weights, number, "mlp.up_proj");
    l->down = layer_weight(m, weights, number, "mlp.down_proj");
    l->key_cache = layer_cache(m, number, "keys");
    l->value_cache = layer_cache(m, number, "values");
}

static bool is_on(const cJSON *config, const char *key) {
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(config, key);
    return value && !cJSON_IsNull(value) && !cJSON_IsFalse(value);
}

static model load_model(const char *config_path, const char *weights_path) {
    cJSON *config = read_json(config_path);
    model m = {.graph = pb_graph_create(),
               .width = size_setting(config, "hidden_size"),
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
    add_rotations(&m, number_member(config, "rope_theta"));

    safetensors weights = safetensors_open(weights_path);
    m.embeddings = safetensors_weight(&weights, m.graph, "model.embed_tokens.weight");
    m.final_norm = safetensors_weight(&weights, m.graph, "model.norm.weight");
    m.head = is_on(config, "tie_word_embeddings")
                 ? m.embeddings
                 : safetensors_weight(&weights, m.graph, "lm_head.weight");
    m.layers = allocate(m.layer_count, sizeof(layer));
    for (int number = 0; number < m.layer_count; number++) {
        add_layer(&m, &weights, number);
    }
    safetensors_close(&weights);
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
    pb_value halves[2];
    pb_split(g, x, PB_NONE, "axis=-1 num_outputs=2", halves, 2);
    pb_value swapped = pb_concat(g, (pb_value[]){halves[1], halves[0]}, 2, "axis=-1");
    pb_value along = pb_mul(g, x, s->cosines);
    return pb_add(g, along, pb_mul(g, swapped, s->sines));
}

/* Writes into the cache, and gives it as [kv_heads, 1, CONTEXT, head_size]. */
static pb_value remember(pb_graph *g, const step *s, pb_value cache, pb_value x) {
    pb_value updated = pb_tensor_scatter(g, cache, x, s->start, NULL);
    pb_assign(g, cache, updated);
    return pb_transpose(g, updated, "perm=1,0,2,3");
}

static pb_value attend(const model *m, const layer *l, const step *s, pb_value x) {
    pb_graph *g = m->graph;
    pb_value queries = rotate(g, s, split_heads(m, s, linear(g, x, l->query), m->heads));
    pb_value keys = rotate(g, s, split_heads(m, s, linear(g, x, l->key), m->kv_heads));
    pb_value values = split_heads(m, s, linear(g, x, l->value), m->kv_heads);
    keys = remember(g, s, l->key_cache, keys);
    values = remember(g, s, l->value_cache, values);

    /* The heads of a group share their keys and values, by broadcasting. */
    pb_value groups = DIMS(g, m->kv_heads, m->heads / m->kv_heads, s->length, m->head_size);
    queries = pb_reshape(g, queries, groups, NULL);
    pb_value scores = pb_matmul(g, queries, pb_transpose(g, keys, "perm=0,1,3,2"));
    scores = pb_mul(g, scores, pb_scalar(g, PB_F32, 1 / sqrt((double)m->head_size)));
    scores = pb_where(g, s->visible, scores, pb_scalar(g, PB_F32, -INFINITY));
    pb_value seen = pb_matmul(g, pb_softmax(g, scores, NULL), values);
    seen = pb_transpose(g, seen, "perm=2,0,1,3");
    return linear(g, pb_reshape(g, seen, DIMS(g, s->length, m->width), NULL), l->out);
}

static pb_value feed_forward(pb_graph *g, const layer *l, pb_value x) {
    pb_value gate = linear(g, x, l->gate);
    return linear(g, pb_swiglu(g, gate, linear(g, x, l->up), NULL), l->down);
}

static step begin_step(const model *m, pb_dim length) {
    pb_graph *g = m->graph;
    step s = {.length = length, .start = pb_input(g, "start", PB_I64, SHAPE(1))};
    int64_t numbers[CONTEXT];
    for (int slot = 0; slot < CONTEXT; slot++) {
        numbers[slot] = slot;
    }
    pb_value slots = pb_literal(g, PB_I64, SHAPE(CONTEXT), numbers, sizeof numbers);
    pb_value offsets = pb_slice(g, slots, DIMS(g, 0), DIMS(g, length), PB_NONE, PB_NONE);
    pb_value positions = pb_add(g, offsets, s.start);
    s.cosines = pb_gather(g, m->cosines, positions, NULL);
    s.sines = pb_gather(g, m->sines, positions, NULL);
    s.visible = pb_less_or_equal(g, slots, pb_unsqueeze(g, positions, DIMS(g, 1)));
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

int main(int count, char **arguments) {
    if (count != 4 && count != 5) {
        die("usage: chat_compile CONFIG.json MODEL.safetensors OUT.pbart [TARGET]");
    }
    model m = load_model(arguments[1], arguments[2]);
    add_entry(&m, "prefill", pb_graph_dim(m.graph, "length", 1, TYPICAL_PROMPT, CONTEXT));
    add_entry(&m, "decode", 1);
    compile_and_save(m.graph, arguments[4], arguments[3]);
    pb_graph_free(m.graph);
    free(m.layers);
    return 0;
}
