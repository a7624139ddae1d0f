/* The file is the header's length in 8 bytes, a JSON header that gives each tensor's type, shape
 * and range of bytes, and then those bytes. */
#include "safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "common.h"
#include "json_file.h"

enum {
    MAX_RANK = 8
};

safetensors safetensors_open(const char *path) {
    safetensors weights = {.file = read_file(path)};
    uint64_t length = 0;
    if (weights.file.size >= sizeof length) {
        memcpy(&length, weights.file.data, sizeof length);
    }
    if (length == 0 || length > weights.file.size - sizeof length) {
        die("%s is cut short, or is not a safetensors file", path);
    }
    const char *header = (const char *)weights.file.data + sizeof length;
    weights.header = cJSON_ParseWithLength(header, length);
    if (!weights.header) {
        die("%s has a damaged header", path);
    }
    weights.data = (pb_bytes){header + length, weights.file.size - sizeof length - length};
    return weights;
}

void safetensors_close(safetensors *weights) {
    cJSON_Delete(weights->header);
    free(weights->file.data);
}

static pb_type type_of(const cJSON *tensor) {
    static const char *const names[] = {[PB_F32] = "F32", [PB_F16] = "F16", [PB_BF16] = "BF16"};
    const char *name = cJSON_GetStringValue(member(tensor, "dtype"));
    for (pb_type type = PB_F32; name && type <= PB_BF16; type++) {
        if (strcmp(names[type], name) == 0) {
            return type;
        }
    }
    die("%s is not of F32, F16 or BF16", tensor->string);
}

/* A count of bytes or elements, which the file's size bounds. */
static size_t count_at(const safetensors *weights, const cJSON *list, int position) {
    double count = cJSON_GetNumberValue(cJSON_GetArrayItem(list, position));
    if (!(count >= 0 && count <= (double)weights->data.size)) {
        die("the weights' file is cut short or damaged");
    }
    return (size_t)count;
}

pb_value safetensors_weight(const safetensors *weights, pb_graph *graph, const char *name) {
    const cJSON *tensor = member(weights->header, name);
    int rank = cJSON_GetArraySize(member(tensor, "shape"));
    size_t start = count_at(weights, member(tensor, "data_offsets"), 0);
    size_t end = count_at(weights, member(tensor, "data_offsets"), 1);
    if (rank > MAX_RANK || end < start) {
        die("the description of %s is damaged", name);
    }
    pb_dim shape[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        shape[axis] = (pb_dim)count_at(weights, member(tensor, "shape"), axis);
    }
    return pb_weight(graph, name, type_of(tensor), shape, rank,
                     (const char *)weights->data.data + start, end - start);
}
