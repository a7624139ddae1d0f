/* Collects rows, and prints them once each column's width is known. */
#include "table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "support.h"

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
    for (const char *column = rows->alignments; *column; column++) {
        PB_PUSH(&command_arena, rows->cells, va_arg(cells, const char *));
    }
    va_end(cells);
}

void print_table(const table *rows) {
    int32_t columns = (int32_t)strlen(rows->alignments);
    int *widths = allocate(columns, sizeof *widths);
    for (int32_t i = 0; i < rows->cells.count; i++) {
        widths[i % columns] = (int)pb_larger(widths[i % columns], width_of(rows->cells.items[i]));
    }
    for (int32_t first = 0; first < rows->cells.count; first += columns) {
        const char *const *row = rows->cells.items + first;
        int owed = 0; /* padding is printed only once text follows it */
        for (int32_t column = 0; column < columns; column++) {
            int padding = widths[column] - width_of(row[column]);
            bool is_right = rows->alignments[column] == 'r';
            printf("%*s  %s", owed + (is_right ? padding : 0), "", row[column]);
            owed = is_right ? 0 : padding;
        }
        putchar('\n');
    }
}

const char *size_text(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    int32_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < PB_COUNT(units); unit++) {
        bytes /= 1000;
    }
    return format_text("%.*f %s", unit > 0, bytes, units[unit]);
}
