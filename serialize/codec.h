/* Moving values between C and JSON, in either direction. A structure is described once, as a series
 * of these calls: they write the values if the codec is writing, and otherwise read them.
 *
 * Each call takes the value's key in the enclosing object, or NULL for the next item of a list. A
 * value that is missing or of the wrong kind is a PB_CORRUPT failure. */
#ifndef PB_SERIALIZE_CODEC_H
#define PB_SERIALIZE_CODEC_H

#include "base/json.h"
#include "base/vector.h"

typedef struct pb_codec {
    pb_arena *arena; /* owns what is read */
    bool is_writing;
    void *user; /* handed down to what is inside */
    cJSON *container, *next_item;
    cJSON *member; /* the last that pb_codec_next_key went to */
} pb_codec;

/* A codec whose next item is the parsed text. `scratch` keeps the parse. */
pb_codec pb_codec_parse(pb_arena *arena, pb_arena *scratch, pb_bytes text);

/* Gives the codec for what is inside an object or a list, as `bracket` says: { or [. */
pb_codec pb_codec_enter(pb_codec *codec, const char *key, char bracket);

/* Fails if a list has items that have not been read. */
void pb_codec_end_list(const pb_codec *list);

void pb_codec_integer(pb_codec *codec, const char *key, int64_t *value);
void pb_codec_int32(pb_codec *codec, const char *key, int32_t *value);
void pb_codec_flag(pb_codec *codec, const char *key, bool *value);
void pb_codec_string(pb_codec *codec, const char *key, const char **value);

/* One of `count` names, by its position among them, which it gives back. */
int32_t pb_codec_name(pb_codec *codec, const char *key, const char *const *names, int32_t count,
                      int32_t position);

/* For reading only: whether an object has that key, with a value that starts so: {, [ or t. */
bool pb_codec_has(const pb_codec *object, const char *key, char start);

/* For reading only: goes to an object's next member, which a NULL key then takes, and gives its
 * key; NULL at the end. */
const char *pb_codec_next_key(pb_codec *object);

/* A vector as a list, with a call of `transfer(codec, NULL, &item)` for each item. */
#define PB_CODEC_VECTOR(codec, key, vector, transfer)                                              \
    do {                                                                                           \
        pb_codec pb_list = pb_codec_enter((codec), (key), '[');                                    \
        if (!pb_list.is_writing) {                                                                 \
            (vector).count = (vector).capacity = cJSON_GetArraySize(pb_list.container);            \
            (vector).items = PB_NEW(pb_list.arena, __typeof__(*(vector).items), (vector).count);   \
        }                                                                                          \
        PB_EACH (pb_item, vector) {                                                                \
            transfer(&pb_list, NULL, pb_item);                                                     \
        }                                                                                          \
    } while (0)

#endif
