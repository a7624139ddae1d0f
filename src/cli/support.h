/* Failures and memory for the command.
 *
 * Unlike the library, the command has nothing to do after a failure but to say why and end. So
 * nothing here returns an error, and whatever the command makes lives until it ends. */
#ifndef PB_CLI_SUPPORT_H
#define PB_CLI_SUPPORT_H

#include <stdlib.h>

#include "base/text.h"

/* It owns all that the command makes, and is released on every way out. */
extern pb_arena command_arena;

enum {
    EXIT_USAGE = 2
};

/* Prints the error, if there is one, and ends the command. */
_Noreturn void end_command(int status, pb_error *error);

#define fail(...) end_command(EXIT_FAILURE, pb_error_new(PB_INVALID, __VA_ARGS__))
#define fail_usage(...) end_command(EXIT_USAGE, pb_error_new(PB_INVALID, __VA_ARGS__))

/* Ends the command with success, unless standard output could not be written. */
_Noreturn void finish(void);

/* Fails with the error's message, if there is an error. */
void require(pb_error *error);

/* Takes over memory from malloc, and fails if it is NULL. */
void *keep(void *memory);

/* Zeroed, and aligned for any vector instruction. */
void *allocate(size_t count, size_t size);

#define format_text(...) pb_format(&command_arena, __VA_ARGS__)

bool has_suffix(const char *text, const char *suffix); /* in either case */

/* Ends the last line if the text does not. */
void print_lines(const char *text);

/* Shows the library's progress on standard error, if that is a terminal. */
void show_progress(pb_options *options);
void clear_progress(void);

#endif
