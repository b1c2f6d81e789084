"""Finding faces, and cropping them."""
