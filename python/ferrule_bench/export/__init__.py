"""Turns a PyTorch network into a prepared one. It needs PyTorch, and TensorFlow for a frozen graph."""
