/* Errors, memory and files, kept out of the way of what each example shows. */
#include "common.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        die("out of memory");
    }
    return memory;
}

pb_buffer read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    /* Reading a byte first tells a folder, whose size means nothing, from a file. */
    if (!file || (fgetc(file) == EOF && ferror(file)) || fseek(file, 0, SEEK_END) != 0) {
        die("cannot read %s: %s", path, strerror(errno));
    }
    size_t size = (size_t)ftell(file);
    void *data = allocate(size + 1, 1);
    if (fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, size, file) != size) {
        die("cannot read all of %s", path);
    }
    fclose(file);
    return (pb_buffer){data, size};
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0) {
        die("cannot write %s: %s", path, strerror(errno));
    }
}
