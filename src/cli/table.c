/* Collects rows, and prints them once each column's width is known. */
#include "table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "base/vector.h"
#include "support.h"

struct table {
    const char *alignments;
    int32_t column_count;
    int *widths;
    PB_VECTOR(const char *) cells; /* row by row */
};

table *new_table(const char *alignments) {
    table *rows = allocate(1, sizeof *rows);
    *rows =
        (table){alignments, (int32_t)strlen(alignments), allocate(strlen(alignments), sizeof(int))};
    return rows;
}

/* In characters: UTF-8's continuation bytes take no room. */
static int width_of(const char *text) {
    int width = 0;
    for (; *text; text++) {
        width += (*text & 0xc0) != 0x80;
    }
    return width;
}

void add_row(table *rows, ...) {
    va_list cells;
    va_start(cells, rows);
    for (int32_t column = 0; column < rows->column_count; column++) {
        const char *cell = va_arg(cells, const char *);
        PB_PUSH(&command_arena, rows->cells, cell);
        rows->widths[column] = (int)pb_larger(rows->widths[column], width_of(cell));
    }
    va_end(cells);
}

void print_table(const table *rows) {
    for (int32_t first = 0; first < rows->cells.count; first += rows->column_count) {
        const char *const *row = rows->cells.items + first;
        int owed = 0; /* padding is printed only once text follows it */
        for (int32_t column = 0; column < rows->column_count; column++) {
            int padding = rows->widths[column] - width_of(row[column]);
            bool is_right = rows->alignments[column] == 'r';
            printf("%*s  %s", owed + (is_right ? padding : 0), "", row[column]);
            owed = is_right ? 0 : padding;
        }
        putchar('\n');
    }
}

const char *size_text(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++) {
        bytes /= 1000;
    }
    return format_text("%.*f %s", unit > 0, bytes, units[unit]);
}
