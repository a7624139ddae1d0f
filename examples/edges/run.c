/* Loads edges.pbart, runs it on a picture, and draws the picture and its edges. This program links
 * only the runtime, and needs no compiler where it runs. */
#include <math.h>
#include <pb.h>
#include <stdio.h>

enum {
    HEIGHT = 32,
    WIDTH = 78
};

/* A disc, a square and a triangle, each of its own brightness. */
static float brightness(int row, int column) {
    float x = (float)column;
    float y = (float)row - (HEIGHT - 1) / 2.0F;
    if (hypotf(x - 14, y) < 12) {
        return 1;
    }
    if (fmaxf(fabsf(x - 40), fabsf(y)) < 10) {
        return 0.6F;
    }
    if (y < 12 && 2 * fabsf(x - 64) < y + 12) {
        return 0.8F;
    }
    return 0;
}

/* A character is twice as tall as it is wide, so it shows two rows. */
static void draw(const char *title, float pixels[HEIGHT][WIDTH], float white) {
    static const char shades[] = " .:-=+*#%@";
    puts(title);
    for (int row = 0; row < HEIGHT; row += 2) {
        for (int column = 0; column < WIDTH; column++) {
            float level = fmaxf(pixels[row][column], pixels[row + 1][column]) / white;
            putchar(shades[lroundf(fminf(level, 1) * (sizeof shades - 2))]);
        }
        putchar('\n');
    }
}

int main(void) {
    static float image[HEIGHT][WIDTH];
    static float edges[HEIGHT][WIDTH];
    for (int row = 0; row < HEIGHT; row++) {
        for (int column = 0; column < WIDTH; column++) {
            image[row][column] = brightness(row, column);
        }
    }

    pb_program *program = NULL;
    pb_context *context = NULL;
    pb_error *error = pb_load("edges.pbart", NULL, &program);
    if (!error) {
        error = pb_context_create(program, NULL, &context);
    }
    if (!error) {
        error = pb_run(context, 0, &(pb_bytes){image, sizeof image}, 1,
                       &(pb_buffer){edges, sizeof edges}, 1);
    }

    int status = error != NULL;
    if (error) {
        fprintf(stderr, "%s\n", pb_error_message(error));
    } else {
        draw("The picture:", image, 1);
        draw("Its edges:", edges, 4); /* the filter's answer to a step from black to white */
    }
    pb_error_free(error);
    pb_context_free(context);
    pb_program_free(program);
    return status;
}
