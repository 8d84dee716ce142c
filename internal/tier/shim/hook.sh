# Postern keeps the stand-ins of the policy's tools first on PATH, also after a
# profile, a virtualenv or a version manager has changed it.
__postern_first() {
	for __postern_shim in @SHIMS@; do
		__postern_rest=${PATH-}:
		while [ -n "$__postern_rest" ] && [ ! -x "${__postern_rest%%:*}/${__postern_shim##*/}" ]; do
			__postern_rest=${__postern_rest#*:}
		done
		case $__postern_rest in
		'' | @OWN@/*) ;;
		*) PATH=${__postern_shim%/*}:$PATH ;;
		esac
	done
	__postern_path=${PATH-}
}
# Each redirection keeps `set -x` quiet.
{
	if [ -n "${BASH_VERSION-}${ZSH_VERSION-}" ]; then
		# The argument keeps $_ as it is.
		trap '{ case ${PATH-} in "${__postern_path-}") ;; *) __postern_first "$_" ;; esac; } 2>/dev/null' DEBUG
	fi
	__postern_first
} 2>/dev/null
