"""Logistic regression in NumPy, scored by the benchmark: python examples/own_loop_numpy.py [SAMPLES [EVAL_SAMPLES]].

It stays near chance. A JAX loop has the same shape.
"""

import sys

import numpy as np

import allpairs

samples, eval_samples = [*sys.argv[1:], None, None][:2]
weights = np.zeros((76 * 76, 2), np.float32)


def predict(images):
    return images.reshape(len(images), -1) @ weights


run = allpairs.metered("2-2", predict, name="numpy-example", samples=samples or "100k", eval_samples=eval_samples)
for images, labels in run:
    odds = np.exp(predict(images))
    surprise = odds / odds.sum(axis=1, keepdims=True) - np.eye(2, dtype=np.float32)[labels]
    weights -= 0.01 * images.reshape(len(images), -1).T @ surprise / len(images)
print(run.finish().test_accuracy)
