"""Loads a TF Hub module in TensorFlow, and runs one batch."""

import sys

import tensorflow as tf

ones = tf.ones((4, 32), tf.int32)
module = tf.saved_model.load(sys.argv[1])
module.signatures["tokens"](input_ids=ones, input_mask=ones, segment_ids=ones)
