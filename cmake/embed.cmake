# Writes OUTPUT, a C file that holds each of FILES (separated by |) as a string, under the path that
# an #include gives it. Run with cmake -P.
string(REPLACE "|" ";" files "${FILES}")
set(arrays "")
set(rows "")
set(number 0)
foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(REGEX REPLACE "^(src|backends)/" "" path "${file}")
  string(APPEND arrays "static const unsigned char file_${number}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${path}\", (const char *)file_${number}},\n")
  math(EXPR number "${number} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"codegen/embedded.h\"\n${arrays}"
     "const pb_embedded_file pb_embedded_files[] = {\n${rows}    {0, 0},\n};\n")
