"""Training the network that fuses a tele frame."""
