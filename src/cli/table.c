/* Collects rows, and prints them once each column's width is known. */
#include "table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "support.h"

typedef struct row {
    const char **cells;
    struct row *next;
} row;

struct table {
    const char *alignments;
    size_t column_count;
    int *widths;
    row *first, **end;
};

table *new_table(const char *alignments) {
    table *rows = allocate(1, sizeof *rows);
    rows->alignments = alignments;
    rows->column_count = strlen(alignments);
    rows->widths = allocate(rows->column_count, sizeof(int));
    rows->end = &rows->first;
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
    row *added = allocate(1, sizeof *added);
    added->cells = allocate(rows->column_count, sizeof(char *));
    va_list cells;
    va_start(cells, rows);
    for (size_t column = 0; column < rows->column_count; column++) {
        added->cells[column] = va_arg(cells, const char *);
        int width = width_of(added->cells[column]);
        if (width > rows->widths[column]) {
            rows->widths[column] = width;
        }
    }
    va_end(cells);
    *rows->end = added;
    rows->end = &added->next;
}

void print_table(const table *rows) {
    for (const row *r = rows->first; r; r = r->next) {
        int owed = 0; /* padding is printed only once text follows it */
        for (size_t column = 0; column < rows->column_count; column++) {
            int padding = rows->widths[column] - width_of(r->cells[column]);
            bool is_right = rows->alignments[column] == 'r';
            printf("%*s  %s", owed + (is_right ? padding : 0), "", r->cells[column]);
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
