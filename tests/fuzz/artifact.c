/* Artifacts, given as the manifest, a zero byte, and the sections. The header and every checksum
 * are made to fit, so that the loader gets past them. None of an artifact's code runs. */
#include <cjson/cJSON.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "fuzzing.h"
#include "serialize/format.h"

/* NULL if the text is no JSON, or if its checksums are right already. */
static char *with_checksums(const char *text, const uint8_t *body, size_t size) {
    cJSON *manifest = cJSON_Parse(text);
    bool has_changed = false;
    cJSON *section;
    cJSON_ArrayForEach(section, cJSON_GetObjectItem(manifest, "sections")) {
        double start = cJSON_GetNumberValue(cJSON_GetObjectItem(section, "offset"));
        double stored = cJSON_GetNumberValue(cJSON_GetObjectItem(section, "stored_size"));
        cJSON *checksum = cJSON_GetObjectItem(section, "crc");
        if (cJSON_IsNumber(checksum) && start >= 0 && stored >= 0 &&
            start + stored <= (double)size && (size_t)start + pb_padded((uint64_t)stored) <= size) {
            double right = (double)crc32_z(0, body + (size_t)start, pb_padded((uint64_t)stored));
            has_changed |= checksum->valuedouble != right;
            cJSON_SetNumberHelper(checksum, right);
        }
    }
    char *repaired = has_changed ? cJSON_PrintUnformatted(manifest) : NULL;
    cJSON_Delete(manifest);
    return repaired;
}

static pb_buffer assemble(const char *manifest, const uint8_t *body, size_t size) {
    size_t start = sizeof(pb_header) + pb_padded(strlen(manifest));
    uint8_t *file = calloc(start + size + 1, 1);
    memcpy(file + sizeof(pb_header), manifest, strlen(manifest) + 1);
    memcpy(file + start, body, size);
    pb_header header = {.version = PB_FORMAT_VERSION,
                        .manifest_checksum =
                            (uint32_t)crc32_z(0, file + sizeof header, start - sizeof header),
                        .manifest_size = strlen(manifest),
                        .file_size = start + size};
    memcpy(header.magic, PB_MAGIC, sizeof header.magic);
    header.checksum = (uint32_t)crc32_z(0, (const Bytef *)&header, offsetof(pb_header, checksum));
    memcpy(file, &header, sizeof header);
    return (pb_buffer){file, start + size};
}

static void examine(const pb_program *program) {
    char *json = NULL;
    survives(pb_program_describe(program, &json));
    pb_string_free(json);
    pb_buffer saved = {0};
    survives(pb_save_memory(program, &saved));
    pb_buffer_free(saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    size_t start = strlen(text) + (strlen(text) < size);
    char *repaired = with_checksums(text, data + start, size - start);
    pb_buffer file = assemble(repaired ? repaired : text, data + start, size - start);
    pb_program *program = NULL;
    if (survives(pb_load_memory(file.data, file.size, NULL, &program))) {
        examine(program);
    }
    pb_program_free(program);
    free(file.data);
    free(repaired);
    free(text);
    return 0;
}
