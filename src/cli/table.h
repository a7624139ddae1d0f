/* Text in aligned columns, on standard output. */
#ifndef PB_CLI_TABLE_H
#define PB_CLI_TABLE_H

#include "base/vector.h"

typedef struct table {
    const char *alignments;        /* a letter for each column: l for left, r for right */
    PB_VECTOR(const char *) cells; /* row by row */
} table;

/* Takes a string for each column, which must live as long as the table. */
void add_row(table *rows, ...);

void print_table(const table *rows);

/* Such as "102.4 MB". */
const char *size_text(double bytes);

#endif
