"""Model files: the archive, the schema, and a migration for each earlier format."""
