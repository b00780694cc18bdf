"""What a lens profile does to each frame besides running its network, as graphs for the network's own device."""
