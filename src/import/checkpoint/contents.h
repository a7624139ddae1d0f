/* What a checkpoint holds, whatever its format: settings and tensors. Each is marked when it is
 * asked for, and one that nothing has asked for is refused at the end, so nothing is dropped. */
#ifndef PB_IMPORT_CHECKPOINT_CONTENTS_H
#define PB_IMPORT_CHECKPOINT_CONTENTS_H

#include "base/json.h"
#include "graph/block_format.h"
#include "graph/graph.h"
#include "import/model_files.h"

enum {
    PB_MOST_CHECKPOINT_ITEMS = 1 << 20, /* of tensors, of settings, and in a setting's list */
    PB_LARGEST_SETTING = 1 << 24,       /* of a size, so that a product of two cannot overflow */
    PB_MOST_STORED_AXES = 4,
};

/* A key is the one of config.json. Those of rotations start with "rope.", or with "local_rope."
 * where sliding layers have their own. */
typedef struct pb_model_setting {
    const char *key;
    const char *name; /* in the file */
    const cJSON *value;
    bool is_read;
} pb_model_setting;

typedef struct pb_model_tensor {
    const char *name;              /* in the file */
    pb_type type;                  /* a float, or PB_U8 for blocks */
    const pb_block_format *blocks; /* or NULL */
    int32_t rank;
    int64_t shape[PB_MOST_STORED_AXES]; /* in weights, with the outermost axis first */
    pb_bytes bytes;
    bool is_read;
} pb_model_tensor;

typedef struct pb_contents {
    pb_arena *arena;
    bool is_gguf;
    const char *architecture;
    PB_VECTOR(int64_t) end_tokens;
    PB_VECTOR(pb_model_setting) settings;
    PB_VECTOR(pb_model_tensor) tensors;
    pb_map setting_numbers, tensor_numbers; /* by key */
} pb_contents;

/* A tensor's shape in elements of its `type`. */
void pb_stored_shape(const pb_model_tensor *tensor, int64_t shape[PB_MOST_STORED_AXES]);

/* ---- The readers ---- */

pb_contents pb_read_folder(pb_model_files files);
pb_contents pb_read_gguf(pb_arena *arena, pb_bytes file);

/* Two settings of one key must agree. */
void pb_add_setting(pb_contents *contents, const char *key, const char *name, const cJSON *value);
void pb_add_tensor(pb_contents *contents, const char *key, pb_model_tensor tensor);

void pb_add_end_token(pb_contents *contents, int64_t id);

/* A token id, a list of them, or null. */
void pb_add_end_tokens(pb_contents *contents, const char *name, const cJSON *ids);

/* ---- Asking ---- */

/* Adds the members of a JSON object as settings, where the file has none of that key. */
void pb_add_defaults(pb_contents *contents, const char *json);

/* NULL if the setting is missing or null. */
const cJSON *pb_model_value(pb_contents *contents, const char *key);

/* Each gives `fallback` then, or fails if that is PB_REQUIRED. No number is negative. */
#define PB_REQUIRED (-1)
int64_t pb_model_size(pb_contents *contents, const char *key, int64_t fallback);
double pb_model_real(pb_contents *contents, const char *key, double fallback);
bool pb_model_flag(pb_contents *contents, const char *key, bool fallback);
const char *pb_model_word(pb_contents *contents, const char *key, const char *fallback);

/* Fails with "the setting 'name' is value, " and the reason. */
_Noreturn void pb_refuse_setting(pb_contents *contents, pb_code code, const char *key,
                                 const char *reason);

/* NULL if there is none. */
const pb_model_tensor *pb_find_tensor(pb_contents *contents, const char *key);

/* Fails unless it is there, with this shape. */
const pb_model_tensor *pb_require_tensor(pb_contents *contents, const char *key,
                                         const int64_t *shape, int32_t rank);

void pb_refuse_unread(const pb_contents *contents);

#endif
