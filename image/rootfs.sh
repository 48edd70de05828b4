#!/bin/sh
# Usage: rootfs.sh DIRECTORY PROGRAM...
#
# Fills DIRECTORY with all that an image holds: each program at the top and on the PATH, the libraries that it loads,
# CA roots, a user and /tmp. The Dockerfile and `cargo xtask image` both run this, so that their images are alike.
set -eu
umask 022
root=$1
shift

copy_libraries_of() {
  libraries=$(ldd "$1")
  case $libraries in *'not found'*) echo "$1 needs a library that is missing: $libraries" >&2 && exit 1 ;; esac
  for library in $(echo "$libraries" | grep -o '/[^ ]*'); do
    install -D "$library" "$root$library"
  done
}

for program; do
  install -D "$program" "$root/${program##*/}"
  mkdir -p "$root/usr/bin" && ln -s "/${program##*/}" "$root/usr/bin/"
  copy_libraries_of "$program"
done

# Before version 2.34, glibc resolves host names with modules that ldd does not list.
libc=$(ldd "$1" | grep -o '/[^ ]*/libc\.so[^ ]*')
for module in "${libc%/*}/libnss_files.so.2" "${libc%/*}/libnss_dns.so.2"; do
  if [ -e "$module" ]; then
    install -D "$module" "$root$module"
    copy_libraries_of "$module"
  fi
done

roots=/etc/ssl/certs/ca-certificates.crt
install -D -m 644 "${CA_ROOTS:-$roots}" "$root$roots"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
echo 'nonroot:x:65532:65532::/:/sbin/nologin' >"$root/etc/passwd"
echo 'nonroot:x:65532:' >"$root/etc/group"
install -d -m 1777 "$root/tmp"
