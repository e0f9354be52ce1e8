#!/bin/sh
# Says 100 times that a report changed. Usage: produce.sh KEY
set -eu

# The braces are part of the stream's name.
redis-cli -u "${SETTLE_REDIS_URL:-redis://127.0.0.1:6379}" -r 100 \
	XADD 'settle:{report}:events' '*' key "$1" reason edited >/dev/null
