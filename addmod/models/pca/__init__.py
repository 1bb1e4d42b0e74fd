"""Principal components of the latent normal variables, dense or sparse."""
