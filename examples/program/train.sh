#!/bin/sh
# Gradient descent on x², in a program that only prints. Its argument is lr=NUMBER.
awk -v "$1" 'BEGIN { x = 1; for (n = 0; n < 10; n++) { x -= lr * 2 * x; print "loss=" x * x } }'
