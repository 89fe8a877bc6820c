"""`compare`: our models, the rivals and the user's own, ranked on the same rows."""
