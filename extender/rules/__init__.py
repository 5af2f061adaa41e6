"""The rule contract, and the built-in predicates and priorities."""
