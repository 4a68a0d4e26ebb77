#!/usr/bin/env bats
# What `make deb` and `make dist` have left in the build directory, and a fresh clone.

load ../helpers/common
load ../helpers/make

setup() {
	common_setup
	DEB=$(echo "$TANK_BUILD"/tank_*.deb)
	VERSION=$(dpkg-deb --field "$DEB" Version)
	TARBALL=$TANK_BUILD/tank-$VERSION.tar.gz
	# The home of an ordinary user, who cannot be sure to reach the test's own directory.
	PLACE=$(mktemp -d /tmp/tank-test.XXXXXX)
	at_teardown rm -rf "$PLACE"
	cp "$ROOT/test/package/readme.sh" "$PLACE"
}

# as_user COMMAND...: in that home, with none of the test's environment.
as_user() {
	local drop=()
	if ((EUID == 0)); then
		chown -R 65534:65534 "$PLACE"
		drop=(setpriv --reuid 65534 --regid 65534 --clear-groups)
	fi
	"${drop[@]}" env -i -C "$PLACE" HOME="$PLACE" PATH="$PLACE/usr/bin:/usr/bin:/bin" "$@"
}

# installs DIRECTORY MAKE-ARGUMENT...: with no warning, and the README's example then runs.
installs() {
	quietly as_user make -s -j"$(nproc)" -C "$1" install PREFIX="$PLACE/usr" "${@:2}"
	mv "$PLACE/$1/README.md" "$PLACE"
	rm -rf "${PLACE:?}/$1"
	prints '' as_user ./readme.sh README.md
	[[ -d $PLACE/.local/share/tank/logs ]]
}

@test "the package has what make install has, and runs the README's example" {
	dpkg-deb --extract "$DEB" "$PLACE"
	quietly make_built install PREFIX=/usr DESTDIR="$WORK/stage"
	diff <(cd stage && find usr -type f | sort) \
		<(cd "$PLACE" && find usr -type f ! -path '*/doc/*' | sed 's/\.gz$//' | sort)
	prints '' as_user ./readme.sh usr/share/doc/tank/README.md
	[[ -d $PLACE/.local/share/tank/logs ]]
}

@test "the package asks for each library that a command links or loads, and insists on the codecs" {
	dpkg-deb --extract "$DEB" root
	dpkg-deb --field "$DEB" Depends | tr , '\n' | awk '{ print $1 }' >depends
	dpkg-deb --field "$DEB" Recommends | tr , '\n' | awk '{ print $1 }' >recommends
	strings root/usr/bin/* | grep -xE 'lib[a-z0-9+-]+\.so\.[0-9]+' | sort -u >libraries
	grep -q libzstd libraries
	while read -r library; do
		package=$(dpkg --search "*/$(gcc -print-multiarch)/$library" | sed -n '1s/:.*//p')
		[[ $library == librdkafka* ]] && list=recommends || list=depends
		grep -qx "$package" "$list" || fail "$list lacks $package, which has $library"
	done <libraries
}

@test "lintian misses only a maintainer and a licence, which are not the build's to make up" {
	needs lintian
	lintian --fail-on none --tag-display-limit 0 "$DEB" >report
	grep -q no-copyright-file report
	expect 1 grep -vE '^[^E]|no-copyright-file|malformed-contact|bogus-mail-host|no-phrase' report
}

@test "the tarball is the same each time, also when it is made from itself" {
	tar -xzf "$TARBALL"
	prints "tank-$VERSION" ls -d tank*
	prints 'Makefile README.md cmd completions lib man test' env -C "tank-$VERSION" sh -c 'echo *'
	quietly make -s -C "tank-$VERSION" dist
	cmp "$TARBALL" "tank-$VERSION/build/tank-$VERSION.tar.gz"
}

@test "the tarball builds with clang, installs, and runs the README's example" {
	needs clang
	tar -xzf "$TARBALL" -C "$PLACE"
	installs "tank-$VERSION" CC=clang
}

@test "a fresh clone builds with gcc, installs, and runs the README's example" {
	[[ -e $ROOT/.git ]] || skip "this is no clone"
	git -c advice.detachedHead=false clone -q --no-hardlinks "$ROOT" "$PLACE/clone"
	installs clone CC=gcc
}
