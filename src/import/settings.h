/* The import options, all of the form NAME=VALUE, and the small languages of their values. A value
 * that does not parse is a PB_INVALID failure that quotes the option and shows the right form. */
#ifndef PB_IMPORT_SETTINGS_H
#define PB_IMPORT_SETTINGS_H

#include "base/options.h"
#include "import/onnx/proto/model.h"
#include "index/index.h"

typedef struct pb_setting {
    pb_arena *arena;
    const char *key;
    const char *name; /* up to the last '=' */
    const char *value;
} pb_setting;

typedef PB_VECTOR(pb_setting) pb_setting_vector;

/* Every setting of a key. Each must be about one of `names`, which are called `what` ("input"). */
pb_setting_vector pb_settings_read(pb_arena *arena, const pb_options *options, const char *key,
                                   pb_name_vector names, const char *what);

/* The same, where the name and the value may each have one `*`. That gives a setting for every name
 * that matches, whose value has the same text in place of its own `*`. */
pb_setting_vector pb_settings_expand(pb_arena *arena, const pb_options *options, const char *key,
                                     pb_name_vector names, const char *what);

/* The last setting for a name, or NULL. */
const pb_setting *pb_setting_find(pb_setting_vector settings, const char *name);

_Noreturn void pb_setting_fail(const pb_setting *setting, const char *format, ...) PB_PRINTF(2, 3);

/* The position of `name` among `names`. If it is not there, the failure suggests the nearest. */
int32_t pb_setting_require_name(const pb_setting *setting, const char *name, pb_name_vector names,
                                const char *what);

/* "1x3x224x224", or nothing for a scalar. Returns the rank. */
int32_t pb_setting_shape(const pb_setting *setting, int64_t shape[PB_MAX_RANK]);

/* "16000", "0.5,-2" or "true", as elements of that type. */
pb_bytes pb_setting_elements(const pb_setting *setting, pb_index_pool *pool, pb_type type);

typedef struct pb_size_range {
    int64_t minimum, typical, maximum;
    int64_t usual_minimum, usual_maximum; /* as in pb_symbol */
} pb_size_range;

/* "8", "1:8:32", or "1:8:" for no maximum. */
pb_size_range pb_setting_range(const pb_setting *setting);

/* "0,2,3,1", or letters such as "nhwc" for a tensor whose axes are in the order of "ncdhw". */
void pb_setting_order(const pb_setting *setting, int32_t rank, int32_t order[PB_MAX_RANK]);

#endif
