"""Random effects and large factors, integrated out of the likelihood."""
