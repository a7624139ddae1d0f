# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts that source this file use its variables
# What the scripts share: installing what is missing, building, and Python's virtual environment.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${PB_BUILD:-$root/build}")
venv=$(realpath -ms "${PB_VENV:-$root/.venv}")

say() {
    printf '\n== %s\n' "$*"
}

die() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Whether what a Debian package provides is here, however it came.
has_package() {
    case $1 in
    gcc) command -v cc ;;
    g++) command -v c++ ;;
    ninja-build) command -v ninja ;;
    gcc-aarch64-linux-gnu) command -v aarch64-linux-gnu-gcc ;;
    libc6-dev-arm64-cross) aarch64-linux-gnu-gcc -E -include stdio.h -x c /dev/null ;;
    qemu-user) command -v qemu-aarch64 ;;
    llvm-19) command -v llvm-objdump-19 ;;
    libc6-dev) has_header stdio.h ;;
    zlib1g-dev) has_header zlib.h ;;
    libcjson-dev) has_header cjson/cJSON.h ;;
    libcmocka-dev) has_header cmocka.h ;;
    libutf8proc-dev) has_header utf8proc.h ;;
    libcjson-dev:arm64) aarch64-linux-gnu-gcc -shared -o /dev/null -lcjson ;;
    zlib1g-dev:arm64) aarch64-linux-gnu-gcc -shared -o /dev/null -lz ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    *) command -v "$1" || [[ $(dpkg-query --status "$1") == *"ok installed"* ]] ;;
    esac
} >/dev/null 2>&1

has_header() {
    cc -E -include "$1" -x c /dev/null
}

# Installs those of the packages that are missing, with the ones that every build needs.
install_packages() {
    local package missing=() as_root=()
    for package in gcc libc6-dev cmake ninja-build zlib1g-dev libcjson-dev "$@"; do
        has_package "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    command -v apt-get >/dev/null ||
        die "Install this system's counterparts of these Debian packages: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "As root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    if [[ ${missing[*]} == *:arm64* ]]; then
        "${as_root[@]}" dpkg --add-architecture arm64
    fi
    # One broken source among the user's own need not stop the install.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# install_from_conda_forge PACKAGE[=VERSION]: into a folder of that name, in the build folder.
# Without micromamba, the tests go on without the package, unless needs_every_tool is set.
install_from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        local advice="Install $1, or micromamba, with which this script installs it"
        [[ -z ${needs_every_tool:-} ]] || die "$advice"
        say "$advice. Until then, the tests that need it are skipped"
        return
    fi
    say "Installing with micromamba, in $build/${1%%=*}: $1"
    micromamba create --quiet --yes --prefix "$build/${1%%=*}" --channel conda-forge "$1"
}

# apt_offers PACKAGE VERSION: whether it has that version or a later one.
apt_offers() {
    local offered
    offered=$(LC_ALL=C apt-cache policy "$1" 2>/dev/null | sed -n 's/ *Candidate: //p') &&
        [[ $offered == [0-9]* ]] && dpkg --compare-versions "${offered#*:}" ge "$2"
}

# install_toolchain COMMAND CONDA_PACKAGE [OLDEST_VERSION DEBIAN_PACKAGE...]: Debian's Go and Rust
# are often too old, so they are the second choice.
install_toolchain() {
    local package
    PATH=$PATH:$HOME/.cargo/bin:$build/$2/bin
    for package in "${@:4}"; do
        if ! command -v "$1" micromamba >/dev/null && apt_offers "$package" "$3"; then
            install_packages "$package"
        fi
    done
    command -v "$1" >/dev/null || install_from_conda_forge "$2"
}

# Sets ROCM_PATH. Debian's ROCm is too old to compile with, but has the hiprtc.h that conda-forge's
# lacks.
install_rocm() {
    export ROCM_PATH=${ROCM_PATH:-/opt/rocm}
    [[ -e $ROCM_PATH/lib/libhiprtc.so ]] || ROCM_PATH=$build/hip-runtime-amd
    [[ -e $ROCM_PATH/lib/libhiprtc.so ]] || install_from_conda_forge hip-runtime-amd
    local headers=$build/hip-headers
    if [[ ! -e $ROCM_PATH/include/hip && ! -e $headers/usr ]] && command -v apt-get >/dev/null; then
        say "Unpacking in $headers: libamdhip64-dev"
        mkdir -p "$headers"
        (cd "$headers" && apt-get download -qq libamdhip64-dev && dpkg --extract ./*.deb .) ||
            echo "hiprtc's header is not to be had, so its test will be skipped"
    fi
}

# configure FOLDER [CMAKE FLAGS]
configure() {
    local folder=$1
    shift
    CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$folder" --log-level=NOTICE "$@"
}

# build_in FOLDER [TARGETS]
build_in() {
    local folder=$1
    shift
    cmake --build "$folder" --parallel "$(nproc)" ${1:+--target} "$@"
}

# The frameworks have many times more modules than the tests import, so pip compiles none, and
# Python must keep those that it compiles.
unset PYTHONDONTWRITEBYTECODE

# The frameworks' newest releases need Python 3.12.
is_recent_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null
}

# make_venv [FLAGS]
make_venv() {
    local python=$build/python/bin/python3
    is_recent_python python3 || [[ -x $python ]] || install_from_conda_forge python=3.13
    if [[ ! -x $python ]]; then
        install_packages python3-venv
        python=python3
    fi
    say "Making the virtual environment $venv"
    "$python" -m venv "$@" "$venv"
    touch "$venv/made-by-pb"
}

# Installs the files' requirements in .venv. An environment that PB_VENV names is the user's own: it
# is filled only if these scripts made it.
install_requirements() {
    local file
    if [[ ! -e $venv/pyvenv.cfg ]]; then
        make_venv
    elif [[ ! -e $venv/made-by-pb ]]; then
        [[ -z ${PB_VENV:-} ]] || return 0
    elif ! is_recent_python "$venv/bin/python" && command -v micromamba >/dev/null; then
        make_venv --clear
    fi
    for file in "$@"; do
        say "Installing with pip, in $venv: $(grep -v '^#' "$root/$file" | xargs)"
        "$venv/bin/pip" install --quiet --no-compile --requirement "$root/$file"
    done
}
