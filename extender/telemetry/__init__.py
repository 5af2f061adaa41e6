"""What the service counts and remembers, for people to look at."""
