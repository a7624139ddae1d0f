/* Lists the objects in a picture, and writes a copy with a box round each, linked only with the
 * runtime:
 *
 *     detect_run ARTIFACT LABELS.txt IN.ppm OUT.ppm
 *
 * The artifact takes the file's own bytes: it resizes and normalises them itself. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

enum {
    GUESSES = 100, /* that DETR makes for every picture */
    THICKNESS = 3  /* of a box's line, in pixels */
};

static const float least_probability = 0.9F;

typedef struct picture {
    int64_t height, width;
    uint8_t (*pixels)[3]; /* red, green and blue, row by row; they lie within `file` */
    pb_buffer file;
} picture;

typedef struct guesses {
    int64_t classes[GUESSES];
    float probabilities[GUESSES];
    float boxes[GUESSES][4];
} guesses;

typedef struct box {
    int64_t left, top, right, bottom; /* pixels, all inside it */
} box;

/* 0 if there is none, or if it is beyond any picture's size. */
static int64_t next_number(char **cursor) {
    while (isspace((unsigned char)**cursor) || **cursor == '#') {
        *cursor += **cursor == '#' ? strcspn(*cursor, "\r\n") : 1;
    }
    long long number = strtoll(*cursor, cursor, 10);
    return number > 0 && number <= INT32_MAX ? number : 0;
}

/* A binary PPM file is "P6", the width, the height and the greatest level as text, among which "#"
 * starts a comment, and then one white space and the pixels. */
static picture read_ppm(const char *path) {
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

static void detect(const char *artifact, const picture *p, guesses *found) {
    pb_program *program = NULL;
    pb_context *context = NULL;
    require(pb_load(artifact, NULL, &program));
    require(pb_context_create(program, NULL, &context));
    require(pb_set_shape(context, 0, 0, (int64_t[]){p->height, p->width, sizeof *p->pixels}, 3));
    const pb_bytes frame = {p->pixels, p->height * p->width * sizeof *p->pixels};
    const pb_buffer outputs[] = {{found->classes, sizeof found->classes},
                                 {found->probabilities, sizeof found->probabilities},
                                 {found->boxes, sizeof found->boxes}};
    require(pb_run(context, 0, &frame, 1, outputs, 3));
    pb_context_free(context);
    pb_program_free(program);
}

static int64_t pixel_at(float fraction, int64_t extent) {
    return (int64_t)fmin(fmax(fraction * (double)extent, 0), (double)(extent - 1));
}

static void draw_box(picture *p, box b, int64_t category) {
    static const uint8_t colours[][3] = {{255, 0, 0},   {0, 255, 0},   {0, 0, 255},
                                         {255, 255, 0}, {255, 0, 255}, {0, 255, 255}};
    const uint8_t *colour = colours[category % (sizeof colours / sizeof *colours)];
    for (int64_t y = b.top; y <= b.bottom; y++) {
        for (int64_t x = b.left; x <= b.right; x++) {
            if (y - b.top < THICKNESS || b.bottom - y < THICKNESS || x - b.left < THICKNESS ||
                b.right - x < THICKNESS) {
                memcpy(p->pixels[y * p->width + x], colour, sizeof *p->pixels);
            }
        }
    }
}

/* `labels` has a line for each class. */
static void print_object(const char *labels, int64_t category, float probability, box b) {
    for (int64_t line = 0; line < category && labels; line++) {
        labels = strchr(labels, '\n');
        labels = labels ? labels + 1 : NULL;
    }
    if (!labels || !*labels) {
        die("the labels have no line for the class %d", (int)category);
    }
    printf("%.3f  %.*s, from (%d, %d) to (%d, %d)\n", probability, (int)strcspn(labels, "\r\n"),
           labels, (int)b.left, (int)b.top, (int)b.right, (int)b.bottom);
}

int main(int count, char **arguments) {
    if (count != 5) {
        die("usage: detect_run ARTIFACT LABELS.txt IN.ppm OUT.ppm");
    }
    char *labels = read_file(arguments[2]).data;
    picture p = read_ppm(arguments[3]);
    guesses found = {0};
    detect(arguments[1], &p, &found);

    for (int i = 0; i < GUESSES; i++) {
        if (found.probabilities[i] >= least_probability) {
            const float *corners = found.boxes[i];
            box b = {pixel_at(corners[0], p.width), pixel_at(corners[1], p.height),
                     pixel_at(corners[2], p.width), pixel_at(corners[3], p.height)};
            print_object(labels, found.classes[i], found.probabilities[i], b);
            draw_box(&p, b, found.classes[i]);
        }
    }
    write_file(arguments[4], p.file.data, p.file.size);
    free(p.file.data);
    free(labels);
    return 0;
}
