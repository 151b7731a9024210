"""Tools for developing Streamherd: programs, clusters, images and the demo. Not part of the wheel."""
