"""Gradient descent on x², as a script that takes flags."""

import argparse

import tuner

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()

x = 1.0
for _ in range(10):
    x -= args.lr * 2 * x
    tuner.report(loss=x**2)
