"""Jobs that train several models."""
