/* The file is "P6", the width, the height and the greatest level as text, among which "#" starts a
 * comment, and then one white space and the pixels. */
#include "ppm.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

/* 0 if there is none, or if it is beyond any picture's size. */
static int64_t next_number(char **cursor) {
    while (isspace((unsigned char)**cursor) || **cursor == '#') {
        *cursor += **cursor == '#' ? strcspn(*cursor, "\r\n") : 1;
    }
    long long number = strtoll(*cursor, cursor, 10);
    return number > 0 && number <= INT32_MAX ? number : 0;
}

picture read_ppm(const char *path) {
    picture p = {.file = read_file(path)};
    char *cursor = p.file.data;
    if (strncmp(cursor, "P6", 2) != 0) {
        die("%s is not a binary PPM file; convert it, as with: ffmpeg -i photo.jpg photo.ppm",
            path);
    }
    cursor += 2;
    p.width = next_number(&cursor);
    p.height = next_number(&cursor);
    if (!p.width || !p.height || next_number(&cursor) != UINT8_MAX ||
        !isspace((unsigned char)*cursor++)) {
        die("%s has a damaged header, or is not of 8 bits a channel", path);
    }
    size_t remaining = p.file.size - (cursor - (char *)p.file.data);
    if (remaining / sizeof *p.pixels < (size_t)(p.width * p.height)) {
        die("%s is cut short", path);
    }
    p.pixels = (void *)cursor;
    return p;
}
