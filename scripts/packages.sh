# shellcheck shell=bash disable=SC2034 # The lists are for the script that sources this.
# The Debian 12 packages that each command needs.

build_packages=(
	gcc libc6-dev cmake ninja-build pkgconf protobuf-c-compiler
	libdeflate-dev libdw-dev libelf-dev libevent-dev libiberty-dev libisal-dev
	libjansson-dev liblzma-dev libprotobuf-c-dev libseccomp-dev libsystemd-dev libxxhash-dev
	libmicrohttpd-dev libzstd-dev libc++abi-22-dev libcurl4-openssl-dev libdebuginfod-dev nettle-dev
	libcapstone-dev libzydis-dev
)

test_packages=(
	libbpf-dev libcmocka-dev python3 python3-pip python3-protobuf python3-pytest python3-wheel protobuf-compiler
	binutils bolt-22 clang-22 dwz elfutils gdb g++ lld-22 llvm-22 patchelf xxhash xz-utils zstd
	abigail-tools curl dpkg-dev file linux-perf mandoc mold musl-tools strace systemd
)

# Not gcc-multilib, which would remove the cross compilers.
heavy_test_packages=(
	cargo gdc gfortran gnat golang-go libboost-context1.74.0 libc++-22-dev ocaml rustc
	chromium golang-github-google-pprof-dev libclang-rt-22-dev linux-perf lldb-22 nodejs time
	google-perftools libjemalloc-dev lintian
	g++-aarch64-linux-gnu gcc-aarch64-linux-gnu gcc-arm-linux-gnueabihf gcc-i686-linux-gnu gcc-powerpc64-linux-gnu
	gcc-riscv64-linux-gnu libc6-dev-arm64-cross libc6-dev-armhf-cross
	libc6-dev-i386-cross libc6-dev-riscv64-cross qemu-user
)

fleet_packages=(curl debuginfod haproxy iproute2)

gimli_packages=(cargo librust-addr2line-dev librust-memmap2-dev librust-object-dev)

lint_packages=(
	clang-format-14 clang-tidy-14 git golang-go mypy rust-clippy rustfmt shellcheck "${gimli_packages[@]}"
)

fuzz_packages=(clang-14 libclang-rt-14-dev)

bench_packages=(chromium haproxy libc6-dbg linux-perf time "${gimli_packages[@]}")

is_installed() {
	[[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

apt_get() {
	local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
	if ((EUID != 0)); then
		command=(sudo "${command[@]}")
	fi
	quietly "${command[@]}"
}

# need_packages NAME...: installs those that are missing.
need_packages() {
	local name missing=()
	if ! command -v dpkg-query >/dev/null; then
		say "not a Debian system; assuming that it has the equivalents of: $*"
		return
	fi

	for name; do
		is_installed "$name" || missing+=("$name")
	done
	((${#missing[@]})) || return 0

	((EUID == 0)) || command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
	say "installing ${missing[*]}"
	apt_get update || say "some package lists could not be updated; trying those at hand"
	apt_get install --yes --no-install-recommends "${missing[@]}"
}

# The S3 server of the fleet's tests. Debian has none, so it comes from conda-forge.
need_seaweedfs() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-peers
	if command -v weed >/dev/null || [[ -x $prefix/bin/weed ]]; then
		return
	fi
	command -v micromamba >/dev/null || die "put SeaweedFS's weed, or micromamba to install it, on PATH"
	say "installing SeaweedFS in $prefix"
	quietly micromamba create --yes --prefix "$prefix" --channel conda-forge seaweedfs=4.18
}

# A newer Go than Debian's, and a Python that writes jitdumps.
need_newest_runtimes() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-newest
	[[ -x $prefix/bin/go ]] && return
	command -v micromamba >/dev/null || die "put micromamba on PATH, to install Go and Python"
	say "installing Go and Python in $prefix"
	quietly micromamba create --yes --prefix "$prefix" --channel conda-forge go-nocgo=1.26 python=3.13
}

# gcc 16, which reads a new version of AutoFDO profiles.
need_newest_gcc() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-gcc
	[[ -x $prefix/bin/x86_64-conda-linux-gnu-gcc ]] && return
	command -v micromamba >/dev/null || die "put micromamba on PATH, to install gcc 16"
	say "installing gcc 16 in $prefix"
	quietly micromamba create --yes --prefix "$prefix" --channel conda-forge gcc_impl_linux-64=16
}

# speedscope, a viewer of profiles.
need_speedscope() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-speedscope version=1.25.0
	[[ -x $prefix/bin/cli.mjs ]] && return
	command -v npm >/dev/null || need_packages npm
	say "installing speedscope in $prefix"
	mkdir -p "$prefix"
	quietly npm pack --pack-destination "$prefix" "speedscope@$version"
	tar -xzf "$prefix/speedscope-$version.tgz" -C "$prefix" --strip-components=1
	rm "$prefix/speedscope-$version.tgz"
}

# Sentry's symbolic, a peer of the benchmarks, which skip it if it is missing.
need_symbolic() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-symbolic
	if [[ ! -d $prefix ]] && command -v micromamba >/dev/null; then
		say "installing symbolic in $prefix"
		quietly micromamba create --yes --prefix "$prefix" --channel conda-forge symbolic=12.17 python=3.11
	fi
}

# Breakpad's dump_syms and minidump_stackwalk. Debian has neither, and Electron publishes them on npm.
need_breakpad() {
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/symd-breakpad version=0.26.0
	if [[ -x $prefix/minidump_stackwalk ]]; then
		return
	fi
	command -v npm >/dev/null || need_packages npm
	say "installing Breakpad's tools in $prefix"
	mkdir -p "$prefix"
	quietly npm pack --pack-destination "$prefix" "minidump@$version"
	tar -xzf "$prefix/minidump-$version.tgz" -C "$prefix" --strip-components=3 package/bin/linux-x64
	rm "$prefix/minidump-$version.tgz"
}
