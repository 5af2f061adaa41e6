"""The status page. It only reads."""
