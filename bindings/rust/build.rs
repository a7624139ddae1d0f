//! Links an installed pb or builds the bundled one, and makes a method of each row of the op table.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SYSTEM_LIBRARIES: [&str; 5] = ["cjson", "z", "pthread", "dl", "m"];

fn has_feature(name: &str) -> bool {
    env::var_os(format!("CARGO_FEATURE_{name}")).is_some()
}

/// The folder of an installed library that is at least as new as the crate.
fn installed(package: &str) -> Option<PathBuf> {
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG");
    let tool = env::var_os("PKG_CONFIG");
    if has_feature("BUNDLED") || (tool.is_none() && env::var("HOST") != env::var("TARGET")) {
        return None;
    }
    let wanted = format!("{package} >= {}", env!("CARGO_PKG_VERSION"));
    let output = Command::new(tool.unwrap_or("pkg-config".into()))
        .args(["--variable=libdir", &wanted])
        .output()
        .ok()?;
    let folder = String::from_utf8(output.stdout).ok()?.trim().replace("\\ ", " ");
    output.status.success().then(|| folder.into())
}

fn cmake(configure: impl FnOnce(&mut Command) -> &mut Command) {
    let advice = "pb needs CMake, make, a C compiler, and the headers of zlib and cJSON";
    let status = configure(&mut Command::new("cmake")).status().expect(advice);
    assert!(status.success(), "CMake failed; {advice}");
}

fn bundled(source: &Path, out: &Path, library: &str) -> PathBuf {
    println!("cargo:rerun-if-changed={}", source.display());
    let folder = out.join("native");
    // Cargo keeps `out` when a git dependency moves to a new checkout, which CMake would refuse.
    let cache = folder.join("CMakeCache.txt");
    let home = format!("CMAKE_HOME_DIRECTORY:INTERNAL={}", source.display());
    if fs::read_to_string(&cache).is_ok_and(|text| !text.lines().any(|line| line == home)) {
        fs::remove_file(&cache).expect("the old CMake cache can be removed");
    }
    let off = ["-DPB_TESTS=OFF", "-DPB_EXAMPLES=OFF", "-DPB_INSTALL=OFF"];
    cmake(|c| c.arg("-S").arg(source).arg("-B").arg(&folder).args(off));
    let jobs = env::var("NUM_JOBS").unwrap_or("1".into());
    cmake(|c| c.arg("--build").arg(&folder).args(["--target", library, "--parallel", &jobs]));
    folder
}

/// `row` is what follows `X(`: `FORM, name, OnnxName, (inputs), "results", attributes, "summary")`.
fn method(row: &str) -> Option<String> {
    let mut fields = row.splitn(4, ',').map(str::trim);
    let (form, name, rest) = (fields.next()?, fields.next()?, fields.nth(1)?);
    let inputs = rest.strip_prefix('(')?.split(')').next()?.split(',').map(str::trim);
    let summary = rest.rsplit('"').nth(1)?;

    let (mut parameters, mut listed) = (String::new(), String::new());
    for input in inputs {
        let is_optional = input.ends_with("_or_none");
        let plain = input.trim_start_matches("known_").trim_end_matches("_or_none");
        let (kind, item) = match (form.ends_with("LIST"), is_optional) {
            (true, _) => ("&[Value<'g>]", "inputs.iter().copied().map(Some)".to_owned()),
            (false, true) => ("Option<Value<'g>>", plain.to_owned()),
            (false, false) => ("Value<'g>", format!("Some({plain})")),
        };
        write!(parameters, ", {plain}: {kind}").ok()?;
        listed += &(item + ", ");
    }
    let listed = if form.ends_with("LIST") { listed } else { format!("[{listed}], ") };
    let attributes = if form.starts_with("PLAIN") { "\"\"" } else { "attributes" };
    if !form.starts_with("PLAIN") {
        parameters += ", attributes: &str";
    }
    let (generics, result, pick) = match form {
        "SEVERAL" => (", const N: usize", "[Value<'g>; N]", "::<N>"),
        _ => ("", "Value<'g>", "::<1>"),
    };
    let first = if form == "SEVERAL" { "" } else { "[0]" };
    Some(format!(
        "#[doc = {:?}]\npub fn r#{name}<'g{generics}>(&'g self{parameters}) -> {result} {{\n\
         self.op{pick}({name:?}, {listed}{attributes}){first}\n}}\n",
        format!("`{summary}`"),
    ))
}

fn op_methods(header: &str) -> Option<String> {
    let table = header.split_once("#define PB_OPS(X)")?.1.split("clang-format on").next()?;
    let joined = table.replace("\\\n", " ");
    let methods: Option<String> = joined.split("  X(").skip(1).map(method).collect();
    Some(format!("#[allow(clippy::too_many_arguments)]\nimpl Graph {{\n{}}}\n", methods?))
}

fn main() {
    let source = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("native");
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    let library = if has_feature("COMPILER") { "pb" } else { "pb_runtime" };
    let folder =
        installed(&library.replace('_', "-")).unwrap_or_else(|| bundled(&source, &out, library));
    println!("cargo:rerun-if-changed={}", folder.join(format!("lib{library}.a")).display());
    println!("cargo:rustc-link-search=native={}", folder.display());
    println!("cargo:rustc-link-lib=static={library}");
    for name in SYSTEM_LIBRARIES {
        println!("cargo:rustc-link-lib={name}");
    }

    let header = fs::read_to_string(source.join("include/pb_ops.h")).expect("the op table");
    fs::write(out.join("ops.rs"), op_methods(&header).expect("a row of the op table")).unwrap();
}
