// These functions replace two hooks of the race detector's runtime in the binary
// that `make test-race` builds. ../race.go is the other half.

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// The options are compiled in because most of Postern's processes start with an
// empty environment, where GORACE would not reach them.
const char *__tsan_default_options(void) {
	return "halt_on_error=1 exitcode=66 atexit_sleep_ms=0";
}

// The detector calls this with all that it prints. The tests cover /dev/full
// with their log, and bwrap brings that path into every box.
void __sanitizer_on_print(const char *text) {
	int log = open("/dev/full", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (log < 0) {
		return;
	}
	write(log, text, strlen(text));
	close(log);
}
