"""Frozen transformers that turn texts and photos into features. Their modules need the extra `pretrained`."""
