"""The decisions about gangs: starting, watching, stopping and restarting them."""
