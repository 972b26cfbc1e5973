#!/bin/sh
[ "$(sh sum.sh 2 3)" = 5 ] && echo "1 passed"
