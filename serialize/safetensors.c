/* The format's names for pb's types are pb's own, in capitals. A tensor of another type is listed,
 * and is an error only for a caller that wants it. */
#include "serialize/safetensors.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "base/file_kind.h"
#include "base/map.h"
#include "platform/file.h"
#include "serialize/codec.h"

#define METADATA_KEY "__metadata__"
#define COMPLETE_KEY "pb.complete"
#define FOLDED_PREFIX "pb.folded."
#define SHARDS_KEY "weight_map"

enum {
    MOST_HEADER_BYTES = 100 * 1000 * 1000, /* the limit of the format's own library */
    WIDEST_ELEMENT = 8,
};

typedef struct listing {
    pb_arena *arena;
    const char *path;
    bool is_shard;
    pb_checkpoint *found;
    const pb_source *source;
    uint64_t data_start;
} listing;

const char *pb_stored_tensor_format(pb_arena *arena, const pb_stored_tensor *tensor) {
    pb_text text = {.arena = arena};
    pb_print(&text, "%s[", tensor->type_name);
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        pb_print(&text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    }
    pb_print(&text, "]");
    return pb_text_string(&text);
}

pb_tensor_digest pb_digest_of(pb_arena *arena, const pb_stored_tensor *tensor) {
    size_t size = (size_t)pb_tensor_bytes(tensor->type, tensor->shape, tensor->rank);
    uLong checksum = 0;
    Bytef block[4096];
    for (size_t done = 0; done < size; done += sizeof block) {
        size_t length = size - done < sizeof block ? size - done : sizeof block;
        pb_raise_if(arena, pb_source_read(tensor->source, tensor->offset + done, block, length));
        checksum = crc32_z(checksum, block, length);
    }
    const char *text =
        pb_format(arena, "%s %08lx", pb_stored_tensor_format(arena, tensor), checksum);
    return (pb_tensor_digest){tensor->name, text};
}

/* ---- Reading ---- */

/* toupper would follow the locale, in which "i" may have another capital. */
static const char *in_capitals(pb_arena *arena, const char *name) {
    char *result = pb_duplicate_string(arena, name);
    for (char *letter = result; *letter; letter++) {
        *letter = (char)(*letter >= 'a' && *letter <= 'z' ? *letter - 'a' + 'A' : *letter);
    }
    return result;
}

static void identify_type(pb_arena *arena, pb_stored_tensor *tensor) {
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        if (strcmp(in_capitals(arena, pb_type_name(type)), tensor->type_name) == 0) {
            tensor->type = type;
            tensor->type_name = pb_type_name(type);
            return;
        }
    }
}

static void check_range(const listing *file, const pb_stored_tensor *tensor, int64_t start,
                        int64_t end) {
    int64_t size = pb_tensor_bytes(tensor->type, tensor->shape, tensor->rank);
    if (size < 0 || start < 0 || end < start || (tensor->type && size != end - start)) {
        pb_fail(file->arena, PB_CORRUPT, "the bytes of '%s' do not fit its shape", tensor->name);
    }
    if ((uint64_t)end > file->source->size - file->data_start) {
        pb_fail(file->arena, PB_CORRUPT, "it is cut short, before the end of '%s'; copy it again",
                tensor->name);
    }
}

static void list_tensor(listing *file, pb_codec *header, const char *name) {
    pb_stored_tensor tensor = {pb_duplicate_string(file->arena, name), .source = file->source};
    PB_VECTOR(int64_t) shape = {0};
    int64_t start;
    int64_t end;
    pb_codec fields = pb_codec_enter(header, NULL, '{');
    pb_codec_string(&fields, "dtype", &tensor.type_name);
    PB_CODEC_VECTOR(&fields, "shape", shape, pb_codec_integer);
    pb_codec range = pb_codec_enter(&fields, "data_offsets", '[');
    pb_codec_integer(&range, NULL, &start);
    pb_codec_integer(&range, NULL, &end);
    pb_codec_end_list(&range);

    tensor.rank = shape.count;
    tensor.shape = shape.items;
    tensor.offset = file->data_start + (uint64_t)start;
    identify_type(file->arena, &tensor);
    check_range(file, &tensor, start, end);
    PB_PUSH(file->arena, file->found->tensors, tensor);
}

static pb_codec read_object(const listing *file, uint64_t offset, uint64_t size) {
    void *text = pb_allocate_tensor(file->arena, size);
    pb_raise_if(file->arena, pb_source_read(file->source, offset, text, size));
    pb_codec document = pb_codec_parse(file->arena, file->arena, (pb_bytes){text, size});
    return pb_codec_enter(&document, NULL, '{');
}

static void list_metadata(listing *file, pb_codec metadata) {
    for (const char *key; (key = pb_codec_next_key(&metadata));) {
        file->found->is_complete |= strcmp(key, COMPLETE_KEY) == 0;
        if (strncmp(key, FOLDED_PREFIX, strlen(FOLDED_PREFIX)) == 0) {
            pb_tensor_digest digest = {key + strlen(FOLDED_PREFIX)};
            pb_codec_string(&metadata, NULL, &digest.text);
            PB_PUSH(file->arena, file->found->folded, digest);
        }
    }
}

static void list_tensors(listing *file, uint64_t header_size) {
    if (header_size > file->source->size - sizeof header_size) {
        pb_fail(file->arena, PB_CORRUPT, "it is cut short, within its header; copy it again");
    }
    file->data_start = sizeof header_size + header_size;
    pb_codec header = read_object(file, sizeof header_size, header_size);
    if (pb_codec_has(&header, METADATA_KEY, '{')) {
        list_metadata(file, pb_codec_enter(&header, METADATA_KEY, '{'));
    }
    for (const char *name; (name = pb_codec_next_key(&header));) {
        if (strcmp(name, METADATA_KEY) != 0) {
            list_tensor(file, &header, name);
        }
    }
}

static void open_file(listing *file);

/* An index, such as model.safetensors.index.json, gives each tensor's file, which is beside it. */
static void list_shards(const listing *index) {
    pb_arena *arena = index->arena;
    pb_codec fields = read_object(index, 0, index->source->size);
    if (!pb_codec_has(&fields, SHARDS_KEY, '{')) {
        pb_fail(arena, PB_CORRUPT,
                "it is JSON, but no index of shards: it has no '" SHARDS_KEY "'");
    }
    const char *slash = strrchr(index->path, '/');
    int folder_length = slash ? (int)(slash + 1 - index->path) : 0;
    pb_map opened = {0};
    for (pb_codec shards = pb_codec_enter(&fields, SHARDS_KEY, '{'); pb_codec_next_key(&shards);) {
        const char *name;
        pb_codec_string(&shards, NULL, &name);
        if (name[0] == '/' || strstr(pb_format(arena, "/%s", name), "/../")) {
            pb_fail(arena, PB_INVALID, "its shard '%s' lies outside its folder", name);
        }
        if (!pb_map_get(&opened, name, strlen(name), false)) {
            pb_map_set(arena, &opened, name, strlen(name), true);
            const char *path = pb_format(arena, "%.*s%s", folder_length, index->path, name);
            open_file(&(listing){arena, path, .is_shard = true, index->found});
        }
    }
}

static void list_source(listing *file) {
    pb_arena *arena = file->arena;
    PB_CATCH(arena, error) {
        pb_raise(arena, pb_error_wrap(error, "cannot read weights from '%s'", file->path));
    }
    char bytes[PB_TELLING_BYTES] = "";
    pb_bytes start = {bytes, file->source->size < sizeof bytes ? file->source->size : sizeof bytes};
    pb_raise_if(arena, pb_source_read(file->source, 0, bytes, start.size));
    uint64_t header_size;
    memcpy(&header_size, bytes, sizeof header_size);
    if (header_size <= MOST_HEADER_BYTES && bytes[sizeof header_size] == '{') {
        list_tensors(file, header_size);
    } else if (!file->is_shard && pb_starts_as_json(start) &&
               file->source->size <= MOST_HEADER_BYTES) {
        list_shards(file);
    } else {
        pb_fail(arena, PB_CORRUPT, "it is %s",
                pb_file_kind(start) ? pb_file_kind(start) : "not a safetensors file");
    }
}

static void open_file(listing *file) {
    file->source = pb_source_open(file->arena, file->path);
    pb_file_set_add_input(file->arena, &file->found->files, file->path,
                          "a file of the program's weights");
    list_source(file);
}

pb_stored_tensor_vector pb_safetensors_list(pb_arena *arena, const char *name, pb_bytes contents) {
    pb_checkpoint found = {0};
    list_source(
        &(listing){arena, name, .is_shard = true, &found, pb_source_in_memory(arena, contents)});
    return found.tensors;
}

pb_checkpoint pb_safetensors_open(pb_arena *arena, const char *path) {
    pb_checkpoint found = {0};
    open_file(&(listing){arena, path, .found = &found});
    return found;
}

/* ---- Writing ---- */

static void describe_folded(pb_json json, pb_digest_vector folded) {
    pb_json fields = pb_json_object(json, METADATA_KEY);
    pb_json_string(fields, COMPLETE_KEY, "true");
    PB_EACH (digest, folded) {
        pb_json_string(fields, pb_format(json.arena, FOLDED_PREFIX "%s", digest->name),
                       digest->text);
    }
}

static void describe_tensor(pb_json json, const pb_stored_tensor *tensor, int64_t start) {
    pb_json fields = pb_json_object(json, tensor->name);
    pb_json_string(fields, "dtype", in_capitals(json.arena, pb_type_name(tensor->type)));
    pb_json shape = pb_json_list(fields, "shape");
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        pb_json_integer(shape, NULL, tensor->shape[axis]);
    }
    pb_json range = pb_json_list(fields, "data_offsets");
    pb_json_integer(range, NULL, start);
    pb_json_integer(range, NULL, start + (int64_t)tensor->source->size);
}

/* The format allows no gaps, so the widest elements go first: then every tensor is aligned. */
void pb_safetensors_write(pb_arena *arena, const char *path, const pb_checkpoint *contents) {
    pb_stored_tensor_vector tensors = contents->tensors;
    pb_bytes *pieces = PB_NEW(arena, pb_bytes, 2 + tensors.count);
    size_t count = 2;
    int64_t start = 0;
    pb_json json = pb_json_document(arena);
    pb_json header = pb_json_object(json, NULL);
    if (contents->is_complete) {
        describe_folded(header, contents->folded);
    }
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        PB_EACH (tensor, tensors) {
            if (pb_type_size(tensor->type) == width) {
                describe_tensor(header, tensor, start);
                pieces[count++] = (pb_bytes){tensor->source->memory, tensor->source->size};
                start += (int64_t)tensor->source->size;
            }
        }
    }
    const char *text = pb_json_print(json);
    text = pb_format(arena, "%s%*s", text, (int)(-strlen(text) % WIDEST_ELEMENT), "");
    uint64_t size = strlen(text);
    pieces[0] = (pb_bytes){&size, sizeof size};
    pieces[1] = (pb_bytes){text, size};
    pb_raise_if(arena, pb_file_replace(path, pieces, count, true));
}
