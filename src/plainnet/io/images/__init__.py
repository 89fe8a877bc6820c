"""Images from arrays, files, folders and IDX files."""
