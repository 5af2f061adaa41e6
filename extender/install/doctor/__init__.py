"""The checks of `extender doctor`."""
