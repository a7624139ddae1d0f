/* The files under each kernels/ folder, which the build embeds in the library. */
#ifndef PB_CODEGEN_EMBEDDED_H
#define PB_CODEGEN_EMBEDDED_H

typedef struct pb_embedded_file {
    const char *path; /* as an #include names it: "cpu/kernels/map.c", "codegen/kernels/scalar.h" */
    const char *text;
} pb_embedded_file;

/* It ends with a row of NULLs. */
extern const pb_embedded_file pb_embedded_files[];

#endif
