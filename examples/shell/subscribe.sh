#!/bin/sh
# Prints a report's present version, and then each new one. Usage: subscribe.sh KEY
set -eu

exec curl -sSfN "http://${SETTLE_HTTP_ADDR:-127.0.0.1:8470}/v1/watch?key=report/$1&values=true"
