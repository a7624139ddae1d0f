/* Compiles a language model from its Hugging Face folder, as `pb compile FOLDER` does:
 *
 *     chat_compile FOLDER/config.json FOLDER/model.safetensors OUT.pbart [TARGET] */
#include <string.h>

#include "building.h"

int main(int count, char **arguments) {
    if (count != 4 && count != 5) {
        die("usage: chat_compile FOLDER/config.json FOLDER/model.safetensors OUT.pbart [TARGET]");
    }
    char *folder = arguments[1];
    size_t length = strrchr(folder, '/') ? (size_t)(strrchr(folder, '/') + 1 - folder) : 0;
    if (strcmp(folder + length, "config.json") != 0 || strncmp(folder, arguments[2], length) != 0 ||
        strcmp(arguments[2] + length, "model.safetensors") != 0) {
        die("the model must be config.json and model.safetensors, in one folder");
    }
    folder[length] = '\0';

    pb_graph *graph = pb_graph_create();
    pb_import(graph, length ? folder : ".", NULL);
    compile_and_save(graph, arguments[4], arguments[3]);
    pb_graph_free(graph);
    return 0;
}
