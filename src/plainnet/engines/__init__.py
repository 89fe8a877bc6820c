"""The arithmetic of training, behind one small interface."""
