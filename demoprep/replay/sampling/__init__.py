"""How a buffer chooses what to draw. `draws` says what a sampler is."""
