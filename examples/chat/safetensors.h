/* Weights from a .safetensors file. */
#ifndef PB_EXAMPLES_SAFETENSORS_H
#define PB_EXAMPLES_SAFETENSORS_H

#include <cjson/cJSON.h>
#include <pb.h>

typedef struct safetensors {
    pb_buffer file;
    cJSON *header;
    pb_bytes data;
} safetensors;

safetensors safetensors_open(const char *path);
void safetensors_close(safetensors *weights);

/* Adds the tensor to the graph as a weight of the same name and type. */
pb_value safetensors_weight(const safetensors *weights, pb_graph *graph, const char *name);

#endif
