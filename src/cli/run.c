/* pb run: runs an artifact once, and writes each output to a file named for its number, since a
 * tensor's own name need not be a valid file name. */
#include <stdio.h>

#include "files.h"
#include "npy.h"
#include "session.h"
#include "table.h"

static const char *output_path(const char *folder, size_t number) {
    return format_text("%s%s%zu.npy", folder, has_suffix(folder, "/") ? "" : "/", number);
}

/* They may be from a model with more outputs, and pass for this run's; or they may be the user's.
 */
static void mention_stale_files(const char *folder, size_t first) {
    size_t end = first;
    while (file_exists(output_path(folder, end))) {
        end++;
    }
    fflush(stdout);
    if (end == first + 1) {
        fprintf(stderr, "pb: %s is not from this run\n", output_path(folder, first));
    } else if (end > first) {
        fprintf(stderr, "pb: %s to %zu.npy are not from this run\n", output_path(folder, first),
                end - 1);
    }
}

void run_command(const arguments *call) {
    session s = open_session(call, ARE_REFUSED);
    const char *folder = flag_value(call, "--output-dir");
    make_folder(folder);
    for (size_t i = 0; i < s.output_count; i++) {
        if (!is_stream(output_path(folder, i))) {
            declare_output(output_path(folder, i), "another output");
        }
    }
    run_session(&s);

    table written = {"llll"};
    for (size_t i = 0; i < s.output_count; i++) {
        tensor value = session_tensor(&s, PB_OUTPUT, i);
        value.data = s.outputs[i].data;
        const char *path = output_path(folder, i);
        write_npy(path, &value);
        add_row(&written, path, pb_tensor_name(s.program, s.entry, PB_OUTPUT, (int32_t)i),
                pb_type_name(value.type), shape_text(&value));
    }
    print_table(&written);
    mention_stale_files(folder, s.output_count);
}
