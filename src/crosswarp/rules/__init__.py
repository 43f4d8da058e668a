"""Every rule of `guards` and `lint`."""
