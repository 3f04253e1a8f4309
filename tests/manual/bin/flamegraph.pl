#!/bin/sh
# Debian has no flamegraph.pl. Like it, this wants at least one line, each a stack and a count.
exec awk '!/. [0-9]+$/ { bad = 1 } END { exit bad || NR == 0 }'
